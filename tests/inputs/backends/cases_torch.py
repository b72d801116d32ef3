"""Cases on how real torch reaches a back end, and on the proof that it ran. The cards' back ends are stand-ins."""

import contextlib
import sys
import types
from pathlib import Path

import pytest
import torch

from hookmatrix_cell.frameworks import FRAMEWORKS
from hookmatrix_cell.frameworks.torch.adapter import TorchAdapter
from hookmatrix_cell.inputs import G, X, Y
from hookmatrix_cell.marks import needs_no_hook
from hookmatrix_cell.protocol.stack import Stack

pytestmark = needs_no_hook


@pytest.fixture
def calls(monkeypatch):
    """Extend inductor's wrapper as torch-npu does, and compile no C++."""
    calls = []
    wrapper = torch._TorchCompileInductorWrapper
    init = wrapper.__init__

    def new_init(self, *arguments):
        calls.append(f"made by {sys._getframe(1).f_code.co_name} of {sys._getframe(1).f_globals['__name__']}")
        init(self, *arguments)

    def new_call(self, graph, inputs):
        calls.append(f"called with {self.config}")
        return graph.forward

    monkeypatch.setattr(wrapper, "__init__", new_init)
    monkeypatch.setattr(wrapper, "__call__", new_call)
    monkeypatch.setattr(wrapper, "reset", lambda self: calls.append("reset"))
    return calls


def adapter_for(device, **stack):
    """It computes on the CPU, and has the modes of the device."""
    adapter = TorchAdapter("cpu")
    adapter.spec = FRAMEWORKS["torch"].on(Stack(framework="torch", device=device, **stack))
    return adapter


@contextlib.contextmanager
def backward_passes(adapter, mode):
    """Yield a function that runs one model forward and backward."""
    with adapter.session(mode, []):
        net = adapter.scale(Y)
        call = adapter.compile(net, mode, [], Path())

        def run(x):
            with adapter.counting_runs(mode):
                return adapter.backward(call, [adapter.variable(x)], adapter.tensor(G), [net.weight], True)

        yield run


def counts(adapter):
    return [adapter.compiled_runs, adapter.runs_without_backend]


def test_inductor_is_reached_through_torch_compile(fw, calls):
    adapter = adapter_for("cpu")
    with backward_passes(adapter, "inductor") as run:
        run(X)
        run(X)

    fw.expect("calls", calls, ["made by compile of torch", "called with {}", "reset"])
    fw.expect("runs", counts(adapter), [2, 0])


def tuned(options):
    return adapter_for("cpu", extra_modes=(("tuned", "inductor"),), mode_options=(("tuned", options),))


def test_options_reach_the_back_end(fw, calls):
    with backward_passes(tuned('{"backend": "inductor", "options": {"epilogue_fusion": false}}'), "tuned") as run:
        run(X)

    fw.expect("call", calls[1], "called with {'epilogue_fusion': False}")


def test_wrong_options_are_refused_before_any_case(fw):
    with pytest.raises(ValueError, match='refuses the options of "tuned"') as error:
        tuned('{"backend": "inductor", "options": {"nonsense": 1}}').check_backends()

    fw.expect("cause", "Unexpected optimization option nonsense" in str(error.value), True)


def test_inductor_alone_is_no_cuda_graph(fw, calls, monkeypatch):
    monkeypatch.setattr(torch.compiler, "cpugraph_mark_step_begin", lambda: None, raising=False)
    adapter = adapter_for("cuda")
    with backward_passes(adapter, "reduce_overhead") as run:
        run(X)

    fw.expect("asks for graphs", "'triton.cudagraphs': True" in calls[1], True)
    fw.expect("runs", counts(adapter), [0, 1])


def test_npu_without_torchair_does_not_count(fw, monkeypatch):
    monkeypatch.setitem(torch._dynamo.backends.registry._COMPILER_FNS, "npu", lambda graph, inputs: graph)
    monkeypatch.setitem(torch._dynamo.backends.registry._BACKENDS, "npu", None)
    adapter = adapter_for("npu")
    with backward_passes(adapter, "npu") as run:
        run(X)

    fw.expect("runs", counts(adapter), [0, 1])


class NPUGraph:
    """It warms up once, and each step spoils the results of the step before."""

    results = []  # noqa: RUF012 - one memory pool for all graphs

    def __init__(self, graph, inputs):
        self.graph = graph
        self.is_warm = False

    def __call__(self, *inputs):
        run = self.replay if self.is_warm else self.graph
        self.is_warm = True
        outputs = run(*inputs)
        for output in outputs:
            if output is not None and not any(output is each for each in inputs):
                self.results.append(output.data)
        return outputs

    def replay(self, *inputs):
        return self.graph(*inputs)

    @classmethod
    def begin_step(cls):
        while cls.results:
            cls.results.pop().fill_(float("nan"))


@pytest.fixture
def npu_graphs(monkeypatch):
    from functorch.compile import make_boxed_compiler
    from torch._dynamo.backends.common import aot_autograd

    backend = aot_autograd(fw_compiler=make_boxed_compiler(NPUGraph))
    monkeypatch.setitem(torch._dynamo.backends.registry._COMPILER_FNS, "npugraphs", backend)
    monkeypatch.setitem(torch._dynamo.backends.registry._BACKENDS, "npugraphs", None)
    monkeypatch.setitem(sys.modules, "torch_npu.npu.graphs", types.SimpleNamespace(NPUGraph=NPUGraph))
    monkeypatch.setattr(torch.compiler, "cpugraph_mark_step_begin", NPUGraph.begin_step, raising=False)


def test_a_stored_gradient_outlives_a_replay(fw, npu_graphs):
    adapter = adapter_for("npu")
    with adapter.session("npugraphs", []):
        net = adapter.scale(Y)
        call = adapter.compile(net, "npugraphs", [], Path())
        for x in (X, Y):
            with adapter.counting_runs("npugraphs"):
                adapter.accumulate(call, adapter.tensor(x), adapter.tensor(G))

    fw.expect("sum", net.weight.grad, G * (X + Y))


def test_only_a_replay_counts_and_results_outlive_it(fw, npu_graphs):
    adapter = adapter_for("npu")
    with backward_passes(adapter, "npugraphs") as run:
        first = run(X)
        fw.expect("after the warm-up", counts(adapter), [0, 1])
        run(Y)

    fw.expect("after a replay", counts(adapter), [1, 1])
    fw.expect("first results", [first.output, first.input, *first.weights], [X * Y, G * Y, G * X])
