"""The real frameworks run as shipped, and a mode that did not run is red."""

import pytest

from support import ROOT

CELLS = {"torch": "aot_eager", "paddle": "sot", "mindspore": "ast", "jittor": "fused"}
HEADER = """
import gc, sys, types
import numpy as np
import pytest
from hookmatrix_cell import hooks
from hookmatrix_cell.inputs import G, X
from hookmatrix_cell.marks import compiled_too, in_every_mode, not_in
"""

NOTHING_OF_OURS = """
def is_ours(value):
    function = value.__func__ if type(value) in (types.MethodType, staticmethod, classmethod) else value
    if type(function) is not types.FunctionType:
        return False
    return function.__globals__.get("__name__", "").startswith("hookmatrix_cell")

def ours_inside(package):
    modules = [module for name, module in list(sys.modules.items()) if name.partition(".")[0] == package]
    classes = [value for module in modules for value in vars(module).values() if issubclass(type(value), type)]
    return sorted({name for owner in modules + classes for name, value in vars(owner).items() if is_ours(value)})

@in_every_mode
@not_in("inductor")  # a new suite would compile its headers for half a minute
def test_case(fw):
    net, leaf = fw.model()
    fw.on_forward(leaf, hooks.output_doubled)
    fw.backward(net, X)
    package = fw.adapter.package
    fw.expect("ours", ours_inside(package.__name__), [])
    fw.expect("frozen objects", gc.get_freeze_count(), 0)

    package.planted = hooks.observe
    fw.expect("a planted one is found", ours_inside(package.__name__), ["planted"])
    del package.planted

def test_the_framework_gets_the_very_function(fw):
    callers = []
    net, leaf = fw.model()
    fw.on_forward(leaf, lambda *args: callers.append(sys._getframe(1).f_globals["__name__"].partition(".")[0]))
    fw.forward(net, X)
    fw.expect("callers", callers, [fw.adapter.package.__name__])
"""


def run(project, framework, cases, *arguments, code):
    project.write("suite/conftest.py", 'pytest_plugins = ["hookmatrix_cell.plugin"]')
    project.suite(HEADER + cases)
    project.run("run", f"{framework}_cpu", "--", *arguments, code=code)
    return {(case["id"], case["mode"]): case for case in project.cell()["cases"]}


@pytest.mark.parametrize("framework", CELLS)
def test_none_of_our_functions_is_inside_the_framework_after_a_compiled_case(docked, framework):
    cases = run(docked, framework, NOTHING_OF_OURS, code=0)

    assert ("case", CELLS[framework]) in cases
    assert {case["outcome"] for case in cases.values()} == {"pass"}
    assert docked.cell()["settings"]


@pytest.mark.parametrize(("framework", "count"), [("torch", 7), ("paddle", 3)])
def test_each_back_end_is_reached_as_users_reach_it_and_proves_that_it_ran(docked, framework, count):
    cases = (ROOT / f"tests/inputs/backends/cases_{framework}.py").read_text()

    outcomes = [case["outcome"] for case in run(docked, framework, cases, code=0).values()]

    assert outcomes == ["pass"] * count


def test_a_part_that_dynamo_gives_up_is_red(docked):
    cases = """
import torch, torch._dynamo

def picky(graph, inputs):
    if "tanh" in graph.code:
        raise RuntimeError("no tanh")
    return graph.forward

torch._dynamo.lookup_backend("aot_eager")
torch._dynamo.backends.registry._COMPILER_FNS["aot_eager"] = picky

def after_a_break(module, args, output):
    torch._dynamo.graph_break()
    return output.tanh()

@compiled_too
@torch._dynamo.config.patch(suppress_errors=True)
def test_suppressed(fw):
    net, leaf = fw.model()
    fw.on_forward(leaf, after_a_break)
    fw.expect("output", fw.forward(net, X), 5 * np.tanh(6 * X))

@compiled_too
@pytest.mark.parametrize("error", [torch._dynamo.exc.SkipFrame, torch._subclasses.UnsupportedFakeTensorException])
def test_declined(fw, monkeypatch, error):
    def declining(graph, inputs):
        if "tanh" in graph.code:
            raise error("no tanh")
        return graph.forward

    monkeypatch.setitem(torch._dynamo.backends.registry._COMPILER_FNS, "aot_eager", declining)
    net, leaf = fw.model()
    fw.on_forward(leaf, after_a_break)
    fw.expect("output", fw.forward(net, X), 5 * np.tanh(6 * X))

@compiled_too
def test_switched_off_after_a_run(fw):
    net, _ = fw.model()
    fw.forward(net, X)
    with torch.compiler.set_stance("force_eager"):
        fw.expect("output", fw.forward(net, X), 30 * X)

@compiled_too
@torch._dynamo.config.patch(recompile_limit=1)
def test_limit(fw):
    inner = fw.binary(lambda x, other: x * len(other))
    net = fw.variadic(lambda x, other: (x + 0, torch._dynamo.graph_break(), inner(x, other))[2])
    fw.expect("outputs", [fw.forward(net, X, "a"), fw.forward(net, X, "bc")], [X, 2 * X])
"""
    cases = run(docked, "torch", cases, "--mode=aot_eager", code=1)

    assert [case["outcome"] for case in cases.values()] == ["fail"] * 5
    assert "no compiled graph ran" in cases.pop(("switched_off_after_a_run", "aot_eager"))["reason"]
    assert all("a part ran eagerly" in case["reason"] for case in cases.values())


@pytest.mark.parametrize(
    ("framework", "switch"),
    [
        ("paddle", "import paddle; paddle.jit.enable_to_static(False)"),
        ("jittor", "import jittor; jittor.flags.no_fuse = 1"),
    ],
)
def test_no_entry_excuses_a_compiler_that_is_switched_off(docked, framework, switch):
    mode = CELLS[framework]
    entry = f'[[entry]]\nfeatures = ["{mode}"]\nreason = "Known."'
    docked.write(f"suite/expectations/{framework}.toml", f'schema = 1\nframework = "{framework}"\n{entry}')
    case = f'{switch}\n@compiled_too\ndef test_case(fw): fw.expect("output", fw.forward(fw.model()[0], X), 30 * X)'

    cases = run(docked, framework, case, f"--mode={mode}", code=1)

    assert "no compiled graph ran" in cases["case", mode]["reason"]


def test_any_first_output_is_compared(docked):
    cases = """
import torch

FIRST = {"none": lambda y: None, "integer": torch.argmax, "bfloat16": lambda y: y.bfloat16(), "detached": torch.detach}

@compiled_too
@pytest.mark.parametrize("first", FIRST)
@pytest.mark.parametrize("drops_hooks", [False, True])
def test_case(fw, first, drops_hooks):
    def hook(module, args, output):
        return output if drops_hooks and torch.compiler.is_compiling() else -output

    def build():
        return fw.chain(fw.scale(3), fw.function(lambda y: (FIRST[first](y), y)))

    fw.expect_same_as_eager(build, lambda net: net.first.register_forward_hook(hook) and None, X)

@compiled_too
def test_reference(fw):
    def add_hooks(net):
        net.first.register_forward_hook(lambda module, args, output: output.register_hook(hooks.doubled))

    fw.expect_same_as_eager(lambda: fw.model()[0], add_hooks, X)
"""
    cases = run(docked, "torch", cases, "--mode=aot_eager", code=1)

    assert cases.pop(("reference", "aot_eager"))["outcome"] == "error"
    assert len(cases) == 8
    for (name, _), case in cases.items():
        assert case["outcome"] == ("fail" if "True" in name else "pass"), case["reason"]
        assert set(case.get("observed", {"gradients"})) >= {"gradients"}
