"""Devices, modes, frameworks and cases that a matrix file adds, as the host sees them."""

import dataclasses
import json
import re

import pytest

from hookmatrix.errors import UsageError
from hookmatrix.matrix import load_cells
from hookmatrix.matrix.selection import Choice
from hookmatrix.reports.commands import repro_arguments
from hookmatrix.results.request import asked_terms
from hookmatrix.run.options import RunOptions
from hookmatrix.run.preparation import prepare
from hookmatrix.settings import Settings
from hookmatrix_cell.frameworks import FRAMEWORKS
from hookmatrix_cell.protocol.stack import Stack
from support import ROOT

MATRIX = """\
schema: 1
defaults: {packages: [anything]}
devices:
  cpu:
  rocm: {device_type: cuda, setup: [vendor, "vendor.start:now"]}
frameworks:
  torch:
    extra_modes: {mine: {like: aot_eager}}
  other:
    adapter: my_package:MyAdapter
"""


@pytest.fixture
def cells(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def cells(old="", new=""):
        assert old in MATRIX
        (tmp_path / "matrix.yaml").write_text(MATRIX.replace(old, new) if old else MATRIX + new)
        return {cell.id: cell for cell in load_cells(Settings())}

    return cells


def prepared(cell, *arguments):
    return prepare(Choice(cell), RunOptions(settings=Settings(), pytest_args=arguments))


def test_the_keys_reach_pytest(cells):
    by_id = cells()

    assert list(by_id) == ["torch_cpu", "torch_rocm", "other_cpu", "other_rocm"]
    assert prepared(by_id["torch_rocm"], "--mode=mine").job.stack.options() == [
        *("--framework=torch", "--device=rocm", "--device-type=cuda"),
        *("--setup=vendor", "--setup=vendor.start:now", "--extra-mode=mine=aot_eager"),
    ]
    assert "--adapter=my_package:MyAdapter" in prepared(by_id["other_cpu"]).job.stack.options()


@pytest.mark.parametrize("name", ["xpu", "hpu", "mlu", "musa", "tpu", "dcu", "mps", "My-Card"])
def test_a_device_may_have_any_name(cells, name):
    assert f"torch_{name.lower().replace('-', '_')}" in cells("  cpu:", f"  {name}:")


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("  cpu:", "  cuad:", 4, 'did you mean "cuda"?'),
        ("  cpu:", "  nup:", 4, 'did you mean "npu"?'),
        ("  cpu:", "  gpu:", 4, 'did you mean "cuda"?'),
        ("  cpu:", "  ../up:", 4, "cannot name a device"),
        ("  cpu:", "  npu: {device_type: cpu}", 4, "npu is always of the type npu"),
        ('"vendor.start:now"', '"import vendor"', 5, "write module or module:function"),
        ("aot_eager", "export", 8, 'cannot be like "export"; choose among aot_eager, inductor'),
        ("{mine:", "{inductor:", 8, 'has the mode "inductor" already'),
        ("{like: aot_eager}", "aot_eager", 8, "write it as NAME: {like: aot_eager}"),
        ("{like:", "{liek:", 8, 'did you mean "like"?'),
        ("  torch:", "  paddle:", 8, "paddle cannot run a compile back end by name"),
        ("my_package:MyAdapter", "my_package.MyAdapter", 10, "such as my_package:MyAdapter"),
        ("    adapter: my_package:MyAdapter\n", "", 9, 'needs an "adapter"'),
    ],
)
def test_a_mistake_gets_its_line_and_remedy(cells, old, new, line, message):
    with pytest.raises(UsageError, match=rf"^matrix.yaml:{line}: .*{re.escape(message)}"):
        cells(old, new)


@pytest.mark.parametrize("argument", ["--device-type=cpu", "--setup=other", "--adapter=a:B", "--extra-mode=a=inductor"])
def test_an_argument_cannot_change_what_the_cell_tests(cells, argument):
    with pytest.raises(UsageError, match="contradicts torch_rocm"):
        prepared(cells()["torch_rocm"], argument)


def test_expectations_may_name_what_any_cell_defines_and_nothing_else(cells, tmp_path):
    text = 'schema = 1\nframework = "torch"\n[[cancel]]\ncases = ["a"]\nmodes = ["mine"]\ndevices = ["{}"]\n'
    cell = cells(new="expectations: [mine.toml]\n")["other_cpu"]

    (tmp_path / "mine.toml").write_text(text.format("rocm"))
    assert prepared(cell).job.custom_names == ["mine", "other", "rocm"]
    (tmp_path / "mine.toml").write_text(text.format("rcom"))
    with pytest.raises(UsageError, match='did you mean "rocm"'):
        prepared(cell)


def test_an_edit_to_an_extra_case_makes_a_result_stale(cells, tmp_path):
    (tmp_path / "mine").mkdir()
    cell = cells(new="    extra_cases: [mine]\n")["other_cpu"]
    terms = []
    for text in ("one", "two"):
        (tmp_path / "mine/test_mine.py").write_text(text)
        terms.append(asked_terms(prepared(cell).pending))

    assert [name for name in terms[0] if terms[0][name] != terms[1][name]] == ["extra_cases"]
    assert "suite/hooks/extra/0/mine/test_mine.py" in prepared(cell).payload(0).entries
    assert not prepared(dataclasses.replace(cell, suite=tmp_path / "mine")).suite.extra_cases


@pytest.mark.parametrize(
    ("file", "message"),
    [("other/test_a.py", "there is no"), ("mine/cases.py", "no file named test_"), ("mine/test_order.py", "rename it")],
)
def test_extra_cases_that_could_not_run_are_refused(cells, tmp_path, file, message):
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).touch()
    with pytest.raises(UsageError, match=message):
        prepared(cells(new="    extra_cases: [mine]\n")["other_cpu"])


@pytest.mark.parametrize("matrix", sorted(ROOT.glob("examples/*/matrix.yaml")), ids=lambda path: path.parent.name)
def test_every_example_is_ready_to_run(matrix):
    assert [prepared(cell) for cell in load_cells(Settings(matrix=matrix))]


def test_the_printed_repro_command_names_a_suite_outside_the_current_folder(cells, tmp_path, monkeypatch):
    cell = dataclasses.replace(cells()["torch_cpu"], suite=tmp_path / "tests")
    for folder in ("tests", "here"):
        (tmp_path / folder).mkdir()
    (tmp_path / "tests/test_it.py").touch()
    monkeypatch.chdir(tmp_path / "here")

    assert repro_arguments(prepared(cell).pending) == "--suite ../tests --cell torch_cpu"


def test_an_extra_mode_carries_typed_options_into_the_cell(cells):
    options = "{like: inductor, backend: inductor, dynamic: true, options: {a: False, b: 2, c: [0.5, x], d: '\"3\"'}}"
    stack = cells("{like: aot_eager}", options)["torch_cpu"].stack
    spec = FRAMEWORKS["torch"].on(Stack.from_json(json.loads(json.dumps(dataclasses.asdict(stack)))))

    typed = {"a": False, "b": 2, "c": [0.5, "x"], "d": "3"}
    assert spec.mode("mine").options == {"backend": "inductor", "dynamic": True, "options": typed}
    assert spec.settings_shown("cpu", ["mine"])["dynamic (mine)"] == "True"


def test_a_mode_that_a_cell_does_not_have_is_not_missed(cells):
    by_id = cells()

    assert "reduce_overhead" in by_id["torch_rocm"].known_modes
    assert {"reduce_overhead", "npu", "aot_inductor"}.isdisjoint(by_id["torch_cpu"].known_modes)
    assert prepared(by_id["torch_cpu"]).pending.modes_not_run == []


def test_a_slow_mode_runs_where_the_matrix_lists_it(cells):
    with pytest.raises(UsageError, match="runs only on request; list it under"):
        prepared(cells()["torch_cpu"], "--mode=aot_inductor")

    cell = cells(new="cells: {torch_cpu: {modes: [aot_inductor]}}")["torch_cpu"]
    assert "--slow-mode=aot_inductor" in prepared(cell, "--mode=aot_inductor").job.stack.options()


def test_a_cards_mode_is_refused_in_another_cell(cells):
    with pytest.raises(UsageError, match=r':11: torch_cpu: the mode "npugraphs" exists only on npu'):
        cells(new="cells: {torch_cpu: {modes: [npugraphs]}}")
