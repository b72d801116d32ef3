"""`hookmatrix explain`, and what `repro` says of a recorded difference."""

import pytest
from markdown_it import MarkdownIt

from hookmatrix.cli import main
from hookmatrix.reports.terminal import print_differences
from hookmatrix.repro.targets import Finding, Target, findings
from hookmatrix.results.merging import read_results
from hookmatrix.results.model import CauseRecord, Status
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
    def explain(one, name, code=0):
        assert main(["explain", str(store(tmp_path, one)), "--cell", one.id, f"--case={name}"]) == code
        output = capsys.readouterr()
        return output.out + output.err

    return explain


def test_a_cause_with_a_script_is_reported_with_it(explain):
    report = explain(CELL, "late@fused")
    for text in (
        "# mine 1.2, fused mode: New hooks are ignored.",
        "A late hook applies.",
        "no error and no warning. Not reviewed: Nobody has checked",
        "| before | `0.7` | `0.6999999` | right |\n| after | `[38.0]` | `[33.0]` | wrong |",
        "<https://example.invalid/1>",
        "```python\nimport mine  # script\n```",
        "## Workaround\n\nSet the guard.",
        "- Device: `xyz, XYZ 100`",
    ):
        assert text in report
    assert "def test_late" not in report


def test_without_a_script_the_report_has_the_source_and_the_calls(explain):
    report = explain(CELL, "other")
    for text in ("def test_late(fw)", "m1.register_forward_hook(double)", "Trace text"):
        assert text in report
    assert "nothing to report upstream" in explain(CELL, "late@eager")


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
