"""`hookmatrix history`, and the grouping by cause that it shares with `diff`."""

import dataclasses
import json

import pytest

from hookmatrix.cli import main
from hookmatrix.results.model import CauseRecord, Status
from hookmatrix_cell.protocol.outcomes import Kind
from support.results import case, cell, store

CAUSES = {
    "kept": CauseRecord(summary="A graph keeps a removed hook.", review="defect"),
    "views": CauseRecord(summary="V.", intended=True),
}
CASES = {
    "pass": {},
    "fixed": {},
    "timeout": {},
    "differs": {"kind": Kind.SILENT, "cause": "kept", "reason": "Kept."},
    "unnamed": {"outcome": "differs", "kind": Kind.SILENT, "reason": "In older words."},
    "intended": {"outcome": "differs", "kind": Kind.RAISES, "cause": "views"},
    "fail": {"kind": Kind.SILENT},
    "missing": {"outcome": "fail", "observation": {"missing": "prepend="}},
}


def release(version, *outcomes, name="mine_xyz", **fields):
    cases = [case(f"c{n}", **{"outcome": each} | CASES[each]) for n, each in enumerate(outcomes) if each]
    return cell(name, case("steady"), *cases, framework_version=version, causes=CAUSES, **fields)


@pytest.fixture
def command(tmp_path, capsys):
    def command(name, *cells, form="text", code=0):
        folders = [str(store(tmp_path / str(n), each)) for n, each in enumerate(cells)]
        assert main([name, *folders, "--format", form]) == code
        output = capsys.readouterr()
        return json.loads(output.out) if form == "json" else output.out + output.err

    return command


def test_releases_are_in_version_order_with_defects_first(command):
    text = command(
        "history",
        release("2.10.0", "intended", "differs"),
        release("2.8.0", "pass", "pass"),
        release("2.11.0", "intended", "fixed"),
    )
    assert text.splitlines()[:6] == [
        "mine on xyz: 2 causes changed",
        "  2.8.0  2.10.0  2.11.0  Cause",
        "  no     yes     no      defect kept: A graph keeps a removed hook.",
        "                           appeared between 2.8.0 and 2.10.0; mended between 2.10.0 and 2.11.0",
        "  no     yes     yes     design difference views: V.",
        "                           appeared between 2.8.0 and 2.10.0",
    ]


@pytest.mark.parametrize(
    ("old", "new", "steps"),
    [
        (["fixed"], ["differs"], {"kept": ["appeared"]}),
        (["fail"], ["differs"], {"kept": []}),
        (["unnamed"], ["differs"], {"kept": []}),
        (["unnamed"], ["pass"], {"In older words.": ["mended"]}),
        (["missing"], ["pass"], {"Missing API: prepend=": ["mended"]}),
        (["missing"], ["differs"], {"kept": [], "Missing API: prepend=": []}),
        (["pass"], ["fail"], {"A wrong result, with no error, in eager mode.": ["appeared"]}),
        (["differs"], ["timeout"], {"kept": []}),
        (["differs"], [None], {"kept": []}),
        (["differs", "pass"], ["differs", "differs"], {"kept": ["spread"]}),
        (["differs", "differs"], ["pass", "differs"], {"kept": ["narrowed"]}),
    ],
)
def test_only_a_case_that_ran_in_both_shows_a_change(command, old, new, steps):
    (history,) = command("history", release("1", *old), release("2", *new), form="json")["histories"]
    found = {each["name"] or each["summary"]: [event["step"] for event in each["events"]] for each in history["causes"]}
    assert found == steps


def test_a_narrowed_run_that_only_lacks_an_api_counts(command):
    lacking = cell("paddle_cpu", case("c0", "unsupported", reason="No prepend."), framework_version="3.0.0")
    text = command("history", lacking, release("3.3.1", "pass", name="paddle_cpu"), form="markdown")
    assert "| unsupported: No prepend. | yes | no | mended between 3.0.0 and 3.3.1 |" in text


@pytest.mark.parametrize(
    ("other", "note"),
    [
        (release("2", "pass", status=Status.ERROR, reason="killed"), "Left out: mine_xyz"),
        (release("2", "pass", name="mine_cpu"), ""),
        (release("1", "differs"), ""),
    ],
)
def test_one_release_is_no_history(command, other, note):
    text = command("history", release("1", "differs"), other, code=2)
    assert "needs two finished runs of one framework on one device" in text
    assert note in text


def test_diff_groups_by_cause_with_defects_first(command):
    old = release("1", "pass", "fixed", "pass", "pass", "missing")
    new = release("2", "intended", "differs", "differs", "fail", "pass")
    assert command("diff", old, new, code=1).splitlines() == [
        "Regressions (4, of which 3 from 2 causes)",
        "  mine_xyz: c3@eager: pass -> fail",
        "  defect kept: A graph keeps a removed hook. (2 cases)",
        "    mine_xyz: c1@eager: fixed -> differs",
        "    mine_xyz: c2@eager: pass -> differs",
        "  design difference views: V. (1 case)",
        "    mine_xyz: c0@eager: pass -> differs",
        "",
        "Fixes (1, from 1 cause)",
        "  unsupported: Missing API: prepend= (1 case)",
        "    mine_xyz: c4@eager: fail -> pass",
    ]
    regressions = command("diff", old, new, form="json", code=1)["regressions"]
    assert [each.get("cause", {}).get("name") for each in regressions] == ["views", "kept", "kept", None]


def test_the_summary_has_defects_first_and_shards_keep_their_causes(tmp_path, capsys):
    first = cell("mine_xyz", case("a", **CASES["intended"]), causes={"views": CAUSES["views"]}, shard="1/2")
    second = cell("mine_xyz", case("b", "differs", **CASES["differs"]), causes={"kept": CAUSES["kept"]}, shard="2/2")
    folders = [str(store(tmp_path / str(n), each)) for n, each in enumerate([first, second])]
    assert main(["merge", *folders, "--out", str(tmp_path / "out")]) == 0
    assert "mine_xyz: the differences come from 1 defect and 1 design difference" in capsys.readouterr().out
    listed = "- defect kept: A graph keeps a removed hook. (1 case)\n- design difference views: V. (1 case)\n"
    assert listed in (tmp_path / "out/summary.md").read_text(encoding="utf-8")


def test_a_case_that_did_not_run_is_never_called_unchanged(command):
    output = command("history", release("1", "differs"), release("2", None))
    assert "1 cause could not be compared in full" in output
    assert "1 case not judged in 2" in output
    assert "no change" not in output


def test_diff_shows_the_evidence_and_calls_no_cause_a_defect_without_a_review(command):
    def changed(**fields):
        new = dataclasses.replace(release("2", "differs"), causes={"kept": CauseRecord(summary="K.", **fields)})
        return command("diff", release("1", "pass"), new, code=1)

    assert "defect kept: K. (1 case)\n    Evidence: It crashes.\n" in changed(review="defect", evidence="It crashes.")
    assert "not reviewed kept: K." in changed(intended=False)
