"""`hookmatrix explain`, and what `repro` says of a recorded difference."""

import dataclasses
import runpy
import sys

import pytest
from markdown_it import MarkdownIt

from hookmatrix.cli import main
from hookmatrix.reports.terminal import print_differences
from hookmatrix.repro.targets import Finding, Target, findings
from hookmatrix.results.merging import read_results
from hookmatrix.results.model import CauseRecord, Definition, InstallRecord, Status, SuiteRecord
from hookmatrix_cell.protocol.outcomes import Kind
from support import ROOT
from support.results import case, cell, store

WRONG = {
    "kind": Kind.SILENT,
    "summary": "A late hook applies.",
    "expected": {"before": 0.7, "after": [38.0]},
    "observed": {"before": 0.6999999, "after": [33.0]},
    "observation": {"kind": "silent", "observed": {"after": [33.0]}},
    "source": ["s"],
    "calls": ["c"],
}
LATE = CauseRecord(summary="New hooks are ignored.", workaround="Set the guard.", script="import mine  # script\n")
CELL = cell(
    "mine_xyz",
    case("late", source=["s"]),
    case("late", "differs", "fused", cause="late", reason="Not checked.", link="https://example.invalid/1", **WRONG),
    case("other", "fail", reason="after: expected [38.0]", traceback="Trace text", **WRONG),
    framework_version="1.2",
    device_name="XYZ 100",
    causes={"late": LATE},
    sources={"s": "def test_late(fw): ...", "c": "m1.register_forward_hook(double)"},
)


@pytest.fixture
def explain(tmp_path, capsys):
    def explain(one, name, *options, code=0, beside=()):
        folder = store(tmp_path, one, *beside)
        assert main(["explain", str(folder), "--cell", one.id, f"--case={name}", *options]) == code
        output = capsys.readouterr()
        return output.out + output.err

    return explain


def test_a_cause_with_a_script_is_reported_with_it(explain):
    report = explain(CELL, "late@fused")
    for text in (
        "# mine 1.2, fused mode: New hooks are ignored.",
        "A late hook applies.",
        "no error and no warning.",
        "Review: not reviewed. Nobody has checked",
        "| before | `0.7` | `0.6999999` | right |\n| after | `[38.0]` | `[33.0]` | wrong |",
        "<https://example.invalid/1>",
        "```python\nimport mine  # script\n```",
        "**Workaround:** Set the guard.",
        "- Device: `xyz, XYZ 100`",
    ):
        assert text in report
    assert "def test_late" not in report


def test_without_a_script_the_report_has_the_source_and_the_calls(explain):
    report = explain(CELL, "other")
    for text in ("def test_late(fw)", "m1.register_forward_hook(double)", "Trace text"):
        assert text in report
    assert "nothing to report upstream" in explain(CELL, "late@eager")


def of(framework, record=LATE, mode="fused"):
    cases = [case("late"), dataclasses.replace(CELL.cases[1], mode=mode)]
    return cell(f"{framework}_cpu", *cases, framework_version="1.2", causes={"late": record})


@pytest.mark.parametrize(
    ("framework", "mode", "last_headings"),
    [
        ("torch", "trace", ["🐛 Describe the bug", "Versions"]),
        ("torch", "inductor", ["Error logs", "Versions"]),
        ("paddle", "sot", ["bug描述 Describe the Bug", "其他补充信息 Additional Supplementary Information"]),
        ("mindspore", "ast", ["Related log / screenshot", "Special notes for this issue"]),
        ("jittor", "fused", ["Python 版本 / Python version", "GPU 环境 / GPU"]),
    ],
)
def test_each_project_gets_its_own_form_with_the_whole_report(explain, framework, mode, last_headings):
    report = explain(of(framework, mode=mode), f"late@{mode}")
    assert [line[3:] for line in report.splitlines() if line.startswith("## ")][-2:] == last_headings
    for text in ("A late hook applies.", "import mine", "Set the guard.", "eager: pass", "First bad", "invalid/1"):
        assert text in report


def test_the_threads_of_the_evidence_are_linked_and_a_library_is_not_the_framework(explain):
    record = dataclasses.replace(LATE, review="defect", evidence="A maintainer says so in issue 29037.")
    report = explain(of("torch", record), "late@fused")
    assert "Review: defect. The framework breaks its own promise. Evidence: A maintainer" in report
    assert "<https://github.com/pytorch/pytorch/issues/29037>" in report
    report = explain(of("torch", dataclasses.replace(record, library="peft")), "late@fused")
    assert "Review: in a library." in report
    assert [text for text in ("defect", "pytorch/issues") if text in report] == []


@pytest.mark.parametrize(
    ("installs", "words"),
    [
        ([], "1.1, of those run. It works in 1.0."),
        (
            [InstallRecord(kind="list", spec="patch.txt")],
            "Not known. The oldest release in these results that shows it is 1.1.",
        ),
    ],
)
def test_the_first_bad_release_follows_a_good_one_with_the_same_installs(explain, installs, words):
    good = cell("mine_xyz-1.0", case("late", mode="fused"), framework_version="1.0", installs=installs)
    bad = cell("mine_xyz-1.1", case("late", "fail", "fused", **WRONG), framework_version="1.1")
    assert f"**First bad release:** {words}" in explain(CELL, "late@fused", beside=[good, bad])


@pytest.mark.parametrize(("kind", "is_lent"), [(Kind.SILENT, True), (Kind.RAISES, False)])
def test_a_failure_gets_the_script_of_the_cause_that_it_has_elsewhere(explain, kind, is_lent):
    failing = cell("mine_npu", case("late", "fail", "fused", kind=kind), framework_version="1.2")
    assert ("import mine" in explain(failing, "late", beside=[CELL])) == is_lent


def test_the_environment_tool_must_describe_the_release_that_ran(explain, tmp_path):
    python = tmp_path / "python"
    python.write_text('#!/bin/sh\necho "$2 version: 1.2"\n')
    python.chmod(0o755)
    torch, option = of("torch"), f"--python={python}"
    assert "## Versions\n\n```text\ntorch.utils.collect_env version: 1.2\n```" in explain(torch, "late@fused", option)
    assert "give --python" in explain(torch, "late@fused")
    other = dataclasses.replace(torch, framework_version="1.3")
    assert "does not have torch 1.3" in explain(other, "late@fused", option, code=2)
    assert "cannot be run" in explain(torch, "late@fused", f"--python={tmp_path}/none", code=2)
    assert "asks for no environment tool" in explain(CELL, "late@fused", option, code=2)


def test_a_failure_on_a_device_of_the_users_gets_a_script_that_runs_its_case(explain, tmp_path, monkeypatch):
    nodeid = "test_accumulation.py::test_parameter_hook_sees_each_pass_not_the_running_sum[eager]"
    asked = {"suite": SuiteRecord(hash="1", builtin=True), "definition": Definition(hash="2", device_type="mine")}
    report = explain(
        cell("torch_xyz", case("it", "fail", nodeid=nodeid, **WRONG), framework_version="1", **asked), "it"
    )
    script = next(token.content for token in MarkdownIt().parse(report) if token.info == "python")
    (tmp_path / "script.py").write_text(script)
    monkeypatch.setattr(sys, "argv", ["script.py", "--setup=mine"])
    monkeypatch.setattr(pytest, "main", lambda arguments: arguments)
    with pytest.raises(SystemExit) as ending:
        runpy.run_path(str(tmp_path / "script.py"))
    assert ending.value.code[0] == f"{ROOT}/tests/hooks/{nodeid}"
    options = ["--framework=torch", "--device=xyz", "--mode=eager", "--device-type=mine", "--setup=mine"]
    assert ending.value.code[3:] == options


def test_a_released_result_is_explained_by_its_reason(capsys):
    path = ROOT / "tests/unit/host/released/1/results.json"
    one, differing = next(
        (one, each) for one in read_results(path).cells for each in one.cases if each.outcome == "differs"
    )
    assert main(["explain", str(path), "--cell", one.id, "--case", differing.label]) == 0
    report = MarkdownIt().render(capsys.readouterr().out)
    assert f"{differing.mode} mode: {differing.reason[:20]}" in report
    assert "do not hold the case's source" in report


@pytest.mark.parametrize(
    ("one", "name", "message"),
    [
        (CELL, "late", "give one of late@eager, late@fused"),
        (CELL, "lat@fused", 'did you mean "late@fused"'),
        (cell("mine_xyz", status=Status.NOT_RUN), "late", "no case ran in mine_xyz, which is not-run"),
    ],
)
def test_a_case_that_cannot_be_told_is_refused(explain, one, name, message):
    assert message in explain(one, name, code=2)


@pytest.mark.parametrize("text", ["<img src=x> [a](b) *c* | d", "`` ` ``` <img>\n# e", "\x1b[2J @somebody"])
def test_text_stays_text(explain, text):
    fields = dict.fromkeys(("summary", "reason", "link", "traceback"), text)
    hostile = cell("mine_xyz", case(text, "differs", expected={text: text}, observed={text: [text]}, **fields))
    report = explain(hostile, text)
    rendered = MarkdownIt().enable("table").render(report)
    assert "\x1b" not in report
    assert [tag for tag in ("<img", "<a ", "<em>") if tag in rendered] == []
    assert (rendered.count("<h1>"), rendered.count("<td>")) == (1, 4)


@pytest.mark.parametrize(("signal", "finding"), [("SIGBUS", Finding.SAME), ("SIGABRT", Finding.OTHER)])
def test_repro_takes_the_two_signals_of_a_bad_pointer_for_one_crash(signal, finding):
    then, now = (cell("torch_cpu", case("it", "crash", reason=f"died of {name}")) for name in ("SIGSEGV", signal))
    assert findings(Target(then, then.cases), now) == [("it@eager", finding)]


def test_repro_of_a_difference_shows_its_values(capsys):
    assert findings(Target(CELL, CELL.cases[1:2]), CELL) == [("late@fused", Finding.DIFFERS)]
    print_differences(CELL, {"late@fused"})
    output = capsys.readouterr().out
    for text in ("differs (silent): late@fused", '"after": [38.0]', '"after": [33.0]', "workaround: Set the guard."):
        assert text in output
