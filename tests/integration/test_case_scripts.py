"""A failure that no cause explains gets a script in the framework's own API, which shows it."""

import subprocess

import pytest
from markdown_it import MarkdownIt

from support.project import Project
from support.watching import python_with

BROKEN_BACK_END = """
import os, torch

def forgetful(self, hook, **options):
    return register(self, lambda *args: None, **options)

def refusing(self, hook):
    raise RuntimeError("this device has no backward hooks")

if "HEALTHY" not in os.environ:
    register = torch.nn.Module.register_forward_hook
    torch.nn.Module.register_forward_hook = forgetful
    torch.nn.Module.register_full_backward_hook = refusing
"""

CASES = """
import copy

import pytest

from hookmatrix_cell import hooks
from hookmatrix_cell.inputs import G, X
from hookmatrix_cell.marks import compiled_too


@compiled_too
@pytest.mark.parametrize("amount", [4.0])
def test_wrong_value(fw, amount):
    net, leaf = fw.model()
    fw.expect("before", fw.backward(net, X).input, 30 * G)
    fw.forget_program(net)
    other = fw.scale(7)
    fw.on_forward(other, lambda module, args, output: hooks.doubled(output) + amount)
    fw.expect("after", fw.forward(fw.chain(net, other), X), 420 * X + amount)


def test_error(fw):
    net, leaf = fw.model()
    fw.on_backward(leaf, hooks.grad_input_doubled)
    fw.expect("gradient", fw.backward(net, X).input, 60 * G)


def doubled_output(fw, prepare):
    leaf = fw.scale(3)
    fw.on_forward(leaf, hooks.output_doubled)
    fw.expect("output", fw.forward(prepare(leaf), X), 6 * X)


def test_with_a_copy(fw):
    doubled_output(fw, copy.deepcopy)


def test_with_a_fixture(fw, tmp_path):
    doubled_output(fw, lambda leaf: leaf)


def test_with_an_import(fw):
    import torch

    torch.manual_seed(0)
    doubled_output(fw, lambda leaf: leaf)


def test_with_a_skip_after_the_error(fw):
    fw.on_backward(fw.scale(3), hooks.observe)
    pytest.skip("never reached")


def test_with_a_list_that_a_hook_fills(fw):
    leaf, seen = fw.scale(3), []
    fw.on_forward(leaf, lambda module, args, output: seen.append(output))
    fw.forward(leaf, X)
    fw.expect("seen", seen, [3 * X])
"""


@pytest.fixture(scope="module")
def red(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("red"))
    project.env["HOOKMATRIX_LOCK_DIR"] = project.folder / "locks"
    project.write("broken.py", BROKEN_BACK_END)
    project.suite(CASES)
    block = {"setup": ["broken"], "env": {"PYTHONPATH": str(project.folder)}, "modes": ["eager", "aot_eager"]}
    project.matrix(torch_cpu=block)
    project.run("run", "torch_cpu", "--engine=host", "--host-python", python_with("torch"), "--workers=1", code=1)
    return project


@pytest.mark.parametrize("case", ["wrong_value[4.0]@eager", "wrong_value[4.0]@aot_eager", "error@eager"])
def test_the_script_shows_the_failure_and_passes_once_that_is_mended(red, case):
    report = red.run("explain", "reports", "--cell=torch_cpu", f"--case={case}")
    text = next(token.content for token in MarkdownIt().parse(report) if token.info == "python")
    command = [python_with("torch"), red.write("script.py", text)]

    assert "hookmatrix" not in text
    assert ("torch.compile(" in text) == case.endswith("aot_eager")
    assert subprocess.run(command, env={}).returncode == 1
    assert subprocess.run(command, env={"HEALTHY": "1"}).returncode == 0


def test_a_case_with_a_step_that_cannot_be_written_has_no_script(red):
    cases = [case for case in red.cell()["cases"] if case["id"].startswith("with_")]

    assert [(case["outcome"], case.get("case_script")) for case in cases] == [("fail", None)] * 5
