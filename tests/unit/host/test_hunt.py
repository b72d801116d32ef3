"""The host's side of a hunt, on made-up results."""

import dataclasses
import json

import pytest

from hookmatrix.cli import main
from hookmatrix.errors import UsageError
from hookmatrix.matrix import load_cells
from hookmatrix.matrix.selection import select
from hookmatrix.reports.folder import write_cell, write_merged
from hookmatrix.repro.consent import Consent
from hookmatrix.repro.scripts import findings_to_replay
from hookmatrix.repro.targets import choose
from hookmatrix.results.model import Results, Status
from hookmatrix.run.options import RunOptions
from hookmatrix.run.preparation import prepare
from hookmatrix.run.requests import as_of_now
from hookmatrix.settings import Settings
from hookmatrix_cell.protocol.hunt import Finding, Standing
from support.results import case

FINDING = Finding(
    name="tensor_wrong_1a2b3c",
    standing=Standing.NEW,
    mode="eager",
    symptom="wrong",
    expected="y = 1",
    observed="y = 2",
    script="# Expected: y = 1\nraise SystemExit(1)\n",
    traits=("tensor",),
    number=7,
)
FOUND = case(FINDING.name, "fail", topic="findings", observation=dataclasses.asdict(FINDING))
APART = case("raises_4d5e6f", "skipped", observation=dataclasses.asdict(FINDING))


def search(outcome):
    return case("search", outcome, topic="search", reason="1,200 programs ran", observation={"ran": 1200})


def result(*cases, minutes=1.0, status=Status.PASSED):
    settings = Settings.read()
    (choice,) = select(load_cells(settings), ["torch_cpu"])
    pending = prepare(choice, RunOptions(settings=settings, hunt_minutes=minutes)).pending
    evidence = {
        "framework_version": "2.13.0",
        "python": "3.11.7",
        "packages": {"torch": "2.13.0"},
        "computed_on": "cpu",
    }
    evidence |= {"collected": ["search@eager"], "collected_hash": "0", "collected_total": 1}
    return dataclasses.replace(pending, status=status, reason=None, cases=list(cases), **evidence)


@pytest.mark.parametrize(("minutes", "status"), [(None, Status.PASSED), (1.0, Status.MISSING)])
def test_a_hunt_does_not_pass_for_the_suite_in_the_output_folder(minutes, status):
    settings = Settings.read()

    assert (
        as_of_now(result(search("pass"), minutes=minutes), load_cells(settings), RunOptions(settings=settings)).status
        is status
    )


@pytest.mark.parametrize(("minutes", "code"), [(None, 0), (1.0, 3)])
def test_a_hunt_does_not_pass_for_the_suite_in_a_plan(tmp_path, capsys, minutes, code):
    main(["list", "torch_cpu", "--json"])
    (tmp_path / "plan.json").write_text(capsys.readouterr().out)
    write_cell(tmp_path / "in", result(search("pass"), minutes=minutes), "", {})

    arguments = ["merge", tmp_path / "in", "--plan", tmp_path / "plan.json", "--out", tmp_path / "out"]
    assert main(list(map(str, arguments))) == code
    assert ("a hunt of 1 minutes" in capsys.readouterr().out) is bool(code)


def test_only_findings_become_files_and_a_later_run_removes_them(tmp_path):
    astray = dataclasses.replace(FOUND, id="../astray")
    write_cell(tmp_path, result(FOUND, APART, astray, search("fail"), status=Status.FAILED), "", {})

    assert list(tmp_path.rglob("*.py")) == [tmp_path / "torch_cpu/findings/tensor_wrong_1a2b3c.py"]
    assert next(tmp_path.rglob("*.py")).read_text() == FINDING.script

    write_cell(tmp_path, result(search("pass")), "", {})
    assert list(tmp_path.rglob("*.py")) == []


def test_the_reports_give_the_script_and_count_programs(tmp_path):
    hunted = result(FOUND, APART, search("fail"), status=Status.FAILED)
    write_merged(tmp_path, Results(merged=True, cells=[hunted]))

    summary = (tmp_path / "summary.md").read_text()
    assert f"tensor_wrong_1a2b3c&#64;eager\n\n```python\n{FINDING.script}```" in summary
    assert "1,200 programs, 1 finding, 1 listed apart" in summary
    assert "raise SystemExit(1)" in (tmp_path / "junit.xml").read_text()
    assert json.loads((tmp_path / "results.json").read_text())["cells"][0]["hunt_minutes"] == 1


def test_a_stored_finding_that_holds_its_program_still_replays():
    stored = dataclasses.replace(FOUND, observation=FOUND.observation | {"program": "Program(())"})
    (target,) = choose([result(stored, search("fail"), status=Status.FAILED)], None)

    assert findings_to_replay(target, isolated=True, consent=Consent(False)) == (FINDING,)


def test_repro_replays_the_findings_and_not_the_search():
    (target,) = choose([result(FOUND, APART, search("fail"), status=Status.FAILED)], None)

    assert findings_to_replay(target, isolated=True, consent=Consent(False)) == (FINDING,)
    assert findings_to_replay(target, isolated=False, consent=Consent(True)) == (FINDING,)
    with pytest.raises(UsageError, match="--trust"):
        findings_to_replay(target, isolated=False, consent=Consent(False))


@pytest.mark.parametrize("minutes", ["0", "-1", "nan", "inf", "soon"])
def test_a_bad_time_is_refused(tmp_path, monkeypatch, capsys, minutes):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as exit_info:
        main(["hunt", f"--minutes={minutes}"])

    assert exit_info.value.code == 2
    assert "is not a time to hunt" in capsys.readouterr().err


def test_a_hunt_takes_no_suite(tmp_path, capsys):
    assert main(["hunt", "torch_cpu", "--suite", str(tmp_path), "--out", str(tmp_path / "out")]) == 2
    assert "runs no suite" in capsys.readouterr().err
