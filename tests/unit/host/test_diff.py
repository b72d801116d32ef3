import json

import pytest

from hookmatrix.cli import main
from hookmatrix.results.model import Status
from hookmatrix_cell.protocol.outcomes import DESELECTED, Kind
from support.results import case, cell, store


@pytest.fixture
def diff(tmp_path, capsys):
    def diff(old, new, form="json"):
        code = main(["diff", str(store(tmp_path / "old", *old)), str(store(tmp_path / "new", *new)), "--format", form])
        output = capsys.readouterr()
        return code, json.loads(output.out) if form == "json" and code < 2 else output.out + output.err

    return diff


@pytest.mark.parametrize(
    ("old", "new", "sort"),
    [
        ("pass", "fail", "regressions"),
        ("pass", "differs", "regressions"),
        ("pass", "unsupported", "regressions"),
        ("pass", "skipped", "regressions"),
        ("differs", "crash", "regressions"),
        (None, "fail", "regressions"),
        ("fail", "pass", "fixes"),
        ("differs", "fixed", "fixes"),
        ("unsupported", "pass", "fixes"),
        ("fail", "skipped", "changed"),
        ("fail", "timeout", "changed"),
        (None, "pass", "new"),
        ("pass", None, "vanished"),
        ("fail", "fail", None),
    ],
)
def test_a_change_of_outcome_is_sorted(diff, old, new, sort):
    code, report = diff(
        *([cell("torch_cpu", case("steady"), *([case("it", now)] if now else []))] for now in (old, new))
    )
    listed = {
        name: [change["id"] for change in changes] for name, changes in report.items() if changes and name != "schema"
    }
    assert listed == ({sort: ["it"]} if sort else {})
    assert code == (sort in ("regressions", "vanished"))


A, B = case("a"), case("b", "fail")


@pytest.mark.parametrize(
    "new",
    [
        [cell("torch_cpu", A, case("a", mode="export")), cell("paddle_cpu", A, status=Status.ERROR)],
        [cell("torch_cpu", A, B), cell("paddle_cpu", A, status=Status.ERROR)],
        [cell("torch_cpu", A, B, case("a", mode="export"))],
        [cell("torch_cpu", A, B, case("a", mode="export")), cell("paddle_cpu", status=Status.ERROR)],
        [
            cell("torch_cpu", A, case("b", "skipped", reason=DESELECTED), case("a", mode="export")),
            cell("paddle_cpu", A, status=Status.ERROR),
        ],
    ],
    ids=["a failing case", "a mode", "a cell", "all cases of a cell in error", "a deselected case"],
)
def test_whatever_has_vanished_fails_the_comparison(diff, new):
    old = [cell("torch_cpu", A, B, case("a", mode="export")), cell("paddle_cpu", A, status=Status.ERROR)]
    assert diff(old, new)[0] == 1


def test_a_side_result_that_a_later_run_lacks_is_no_loss(diff):
    assert diff([cell("torch_cpu", A), cell("torch_cpu~run-1", B)], [cell("torch_cpu", A)])[0] == 0


@pytest.mark.parametrize(("signal", "changes"), [("SIGBUS", 0), ("SIGABRT", 1)])
def test_the_two_signals_of_a_bad_pointer_are_one_crash(diff, signal, changes):
    old, new = (case("it", "differs", kind=Kind.CRASHES, observed={"(died)": name}) for name in ("SIGSEGV", signal))
    _, report = diff([cell("torch_cpu", old)], [cell("torch_cpu", new)])
    assert len(report["changed"]) == changes


def test_a_cell_that_no_longer_runs_is_a_regression(diff):
    code, report = diff([cell("torch_cpu", case("a"))], [cell("torch_cpu", status=Status.ERROR, reason="no build")])
    assert code == 1
    assert report["regressions"] == [
        {"cell": "torch_cpu", "id": None, "mode": None, "old": "passed", "new": "error", "reason": "no build"}
    ]


def test_two_cells_are_compared_with_their_packages(diff):
    old = cell("torch_cpu", case("a"), packages={"torch": "1", "numpy": "2"})
    new = cell(
        "torch_npu", case("a", "fail", reason="off by one"), packages={"torch": "1", "torch-npu": "1", "numpy": "1"}
    )
    assert diff([old], [new], "text") == (
        1,
        "Regressions (1)\n  torch_npu: a@eager: pass -> fail (off by one)\n\n"
        "Packages (2)\n  torch_npu: numpy: 2 -> 1\n  torch_npu: torch-npu: absent -> 1\n",
    )


def test_text_from_tests_stays_text_in_markdown(diff):
    _, text = diff(
        [cell("torch_cpu", case("a"))], [cell("torch_cpu", case("a", "fail", reason="<b>x|y</b> [z](u)"))], "markdown"
    )
    row = text.splitlines()[-1]
    assert row.count("|") == 6
    assert not set("<>[]") & set(row)


def test_results_with_nothing_in_common_are_refused(diff):
    code, text = diff([cell("a_cpu", case("a")), cell("b_cpu", case("a"))], [cell("c_cpu", case("a"))])
    assert code == 2
    assert "no cell in common" in text
