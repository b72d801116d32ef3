"""From a red run to an overlay that makes it green, and no greener."""

import json

import pytest

from hookmatrix.cli import main
from hookmatrix.results.proposing import passed_over, propose
from hookmatrix_cell.verdicts.expectations import Situation, find, read

CASES = r"""
    def test_silent(fw): fw.expect("a 'value'", [None, {"é": float("inf")}, VALUE], 1)
    def test_warns(fw): warnings.warn("a hook (7) was skipped"); fw.expect("value", 2, 1)
    def test_raises(fw): fw.expect("value", 2, 1); raise KeyError(f'\\ "it" {object()}')
    def test_raises_nothing_to_say(fw): raise AssertionError
    def test_missing(fw): fw.on_backward(fw.function(abs), print)
    def test_mended(fw): fw.expect("value", 1, 1)
    def test_changed(fw): fw.expect("value", 3, 1)
"""
OURS = '[[entry]]\ncases = ["mended", "changed"]\nkind = "silent"\nreason = "Ours."\nobserved.value = 2\n'


def cell(cases, **fields):
    defaults = {"id": "torch_cpu", "framework": "torch", "device": "cpu", "framework_version": "2.14.0a0+git12ab"}
    return defaults | {"packages": {}, "cases": list(cases)} | fields


def failing(value, outcome="fail"):
    return {
        "id": "case",
        "mode": "eager",
        "outcome": outcome,
        "observation": {"kind": "silent", "observed": {"v": value}},
    }


def proposed(suite, result, name):
    path = suite.pytester.path / name
    path.write_text(propose("torch", [cell(result.cases.values())]), encoding="utf-8")
    return f"--expectations={path}"


def test_red_then_green_then_red_again(suite):
    suite.cases(CASES.replace("VALUE", "2"))
    suite.expectations(OURS)
    red = suite.run()
    assert set(red.outcomes.values()) == {"fail", "fixed"}

    first = proposed(suite, red, "first.toml")
    green = suite.run(first)
    assert green.ret == 0
    assert propose("torch", [cell(green.cases.values())]) is None

    suite.cases(CASES.replace("VALUE", "2.001"))
    red_again = suite.run(first)
    assert [case for (case, _), outcome in red_again.outcomes.items() if outcome == "fail"] == ["silent"]

    second = proposed(suite, red_again, "second.toml")
    assert suite.run(first, second).outcomes == suite.run(second).outcomes == green.outcomes


def test_an_unexpected_crash_becomes_an_entry(suite):
    suite.cases("def test_case(fw): os.kill(os.getpid(), signal.SIGSEGV)")
    crash = {"id": "case", "mode": "eager", "outcome": "crash", "observation": {"kind": "crashes", "signal": "SIGSEGV"}}
    path = suite.pytester.path / "proposed.toml"
    path.write_text(propose("torch", [cell([crash])]))

    assert suite.only(f"--expectations={path}")["outcome"] == "differs"


@pytest.mark.parametrize(
    "case",
    [
        failing(2, "error"),
        failing(2, "timeout"),
        failing(2, "differs"),
        failing(2) | {"observation": None},
        failing(2, "crash") | {"mode": None},
    ],
    ids=["error", "timeout", "expected", "wrong device", "a user's own test"],
)
def test_nothing_is_proposed_for(case):
    assert propose("torch", [cell([case])]) is None


def test_the_command_says_what_it_passed_over(tmp_path, capsys):
    cases = [failing(2), failing(2, "timeout") | {"id": "slow"}, failing(2, "differs") | {"id": "known"}]
    cases += [failing(2, "error") | {"id": f"broken{number}"} for number in range(12)]
    cells = [
        cell(cases, status="failed"),
        cell([], id="torch_npu", device="npu", status="error", reason="no driver"),
        cell([failing(2) | {"mode": None}], id="unit", framework="", device="", status="failed"),
    ]
    (tmp_path / "results.json").write_text(json.dumps({"schema": 1, "cells": cells}))

    assert main(["propose", str(tmp_path / "results.json"), "--out", str(tmp_path / "new")]) == 0

    assert [entry.scope.cases for entry in read(tmp_path / "new" / "torch-01.toml").entries] == [("case",)]
    output = capsys.readouterr().out
    assert "Passed over 1, because no entry can excuse a timeout:\n  torch_cpu: slow@eager\n" in output
    assert "  torch_cpu: broken9@eager\n  and 2 more" in output
    assert "Passed over 1, because the cell did not run to its end:\n  torch_npu\n" in output
    assert "Passed over 1, because only a hook case can have an entry:\n  unit: case\n" in output
    assert "known" not in output


def test_cells_that_nothing_tells_apart_get_one_entry_and_a_word_on_the_other():
    cells = [cell([failing(1)]), cell([failing(1)], id="same"), cell([failing(2)], id="other")]

    assert passed_over(cells) == {
        "it departs otherwise in torch_cpu, which has the same device and versions": ["other: case@eager"]
    }


def test_a_proposal_repeats_the_cause_of_an_entry_that_it_repeats(tmp_path):
    known = failing(2, "differs") | {"id": "known", "reason": "Mine.", "cause": "late"}
    known["observation"]["from_overlay"] = True
    causes = {"late": {"summary": "Too late.", "intended": False, "link": None, "script": "pass", "versions": []}}
    causes["late"] |= {"review": "defect", "evidence": "It crashes."}
    (tmp_path / "new.toml").write_text(propose("torch", [cell([failing(1), known], causes=causes)]))

    file = read(tmp_path / "new.toml")

    assert [(entry.cause, entry.intended) for entry in file.entries] == [(None, None), ("late", False)]
    assert file.causes["late"].summary == "Too late."
    assert (file.causes["late"].review, file.causes["late"].evidence) == ("defect", "It crashes.")


def test_each_cell_gets_only_its_own_departure(tmp_path):
    cells = [
        cell([failing(1)], python="3.11.7"),
        cell([failing(2)], python="3.12.1"),
        cell([failing(3)], device="npu", packages={"torch_npu": "2.14.0.post1"}),
        cell([failing(4)], framework="paddle"),
    ]
    path = tmp_path / "proposed.toml"
    path.write_text(propose("torch", cells))

    def observed(device, **versions):
        versions = {"torch": "2.14.0"} | {name.replace("_", "-"): version for name, version in versions.items()}
        entry = find([read(path)], Situation(case="case", mode="eager", device=device, version_of=versions.get))
        return entry and entry.observed["v"]

    assert [observed("cpu", python="3.11.7"), observed("cpu", python="3.12.1")] == [1, 2]
    assert [observed("npu", torch_npu="2.14.0.post1"), observed("npu", torch_npu="2.14.0.post2")] == [3, None]
    assert observed("cuda") is observed("cpu", python="3.11.7", torch="2.15.0") is None
