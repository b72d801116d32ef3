import subprocess

import pytest

from hookmatrix.reports.commands import quote, repro_arguments
from hookmatrix.reports.terminal import print_results
from hookmatrix.results.model import Definition, Results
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
