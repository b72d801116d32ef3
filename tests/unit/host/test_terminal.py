import subprocess

import pytest

from hookmatrix.reports.commands import quote, repro_arguments
from hookmatrix.reports.terminal import print_results
from hookmatrix.results.model import Definition, Results
from hookmatrix_cell.protocol.outcomes import Kind
from support.results import case, cell


def test_a_run_ends_with_what_failed_the_command_the_table_and_the_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    failed = case("order[pre]", "fail", reason="wrong value", expected=[1], observed=[2])

    print_results(Results(cells=[cell("torch_cpu", case("a"), failed)]), tmp_path / "reports")

    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines() if line]
    assert lines == [
        "torch_cpu: fail: order[pre]@eager",
        "wrong value",
        "expected: [1]",
        "observed: [2]",
        "hookmatrix repro reports --cell torch_cpu --case 'order[pre]@eager'",
        "Cell Status Version Cases Time",
        "torch_cpu failed 1 pass, 1 fail",
        "1 of 1 cell did not pass. Report: reports/index.html",
    ]


def test_the_command_names_the_runs_matrix_if_that_is_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cell("torch_lazy", case("a", "fail"), definition=Definition(hash="", matrix="my matrix.yaml"))
    assert repro_arguments(result) == "--cell torch_lazy"
    (tmp_path / "my matrix.yaml").touch()
    assert repro_arguments(result) == "--matrix 'my matrix.yaml' --cell torch_lazy"


def test_text_from_tests_is_no_escape_no_markup_and_no_workflow_command(tmp_path, capsys):
    failed = case("a", "fail", reason="\x1b[2J[bold]x\n::error::forged\r::stop-commands::x ##[error]y")
    print_results(Results(cells=[cell("torch_cpu", failed)]), tmp_path)
    output = capsys.readouterr().out
    assert r"\x1b[2J[bold]x" in output
    assert "##[" not in output
    assert not any(line.lstrip().startswith("::") for line in output.splitlines())


@pytest.mark.parametrize("word", ["a[b c]", "$(echo no)`x`", "it's", "two\nlines\x1b'\\", "é\u202e"])
def test_a_quoted_word_reaches_the_command_unchanged(word):
    assert quote(word).isprintable()
    assert subprocess.check_output(["bash", "-c", f"printf %s {quote(word)}"]).decode() == word


def test_a_first_red_run_fits_one_screen_and_shows_a_hooks_fault_before_the_gaps(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def gap(number, operator, feature):
        observation = {"kind": "raises", "exception": "NotImplementedError", "message": operator}
        observed = {"(raised)": f"NotImplementedError: {operator}"}
        fields = {"failed_control": feature, "observation": observation, "observed": observed, "reason": operator}
        return case(f"{operator}[{feature}{number}]", "error", **fields)

    cases = [gap(number, "sign", feature) for number in range(100) for feature in ("signs", "without_hooks")]
    cases += [gap(number, f"rare{number}", "without_hooks") for number in range(9)]
    cases += [case(f"order[{number}]", "fail", kind=Kind.SILENT, repeated=True) for number in range(12)]
    cases += [case("flaky", "crash", repeated=False)]

    print_results(Results(cells=[cell("torch_npu", *cases)]), tmp_path / "reports")

    lines = [line.strip() for line in capsys.readouterr().out.splitlines()]
    assert len(lines) <= 24
    assert lines[1:8] == [
        "torch_npu: 222 unexpected outcomes",
        "12 cases: fail: wrong values with a hook, in eager",
        "next: hookmatrix repro reports --cell torch_npu --case 'order[0]@eager'",
        "1 case: went wrong once, and not in the same way in a second run",
        "next: hookmatrix repro reports --cell torch_npu --case flaky@eager",
        "200 cases: error, no hook to blame: NotImplementedError: sign",
        "next: review what `hookmatrix propose reports` drafts",
    ]
    assert "and 7 cases with 7 other causes; the report has them all" in lines
