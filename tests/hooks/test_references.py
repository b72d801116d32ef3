"""What a hook keeps alive. Whatever a framework holds for too long is memory that a training run loses."""

import gc
import weakref

import pytest

from hookmatrix_cell import Hook
from hookmatrix_cell.crossing.kinds import GLOBAL_KINDS, KINDS, first_of
from hookmatrix_cell.features import control
from hookmatrix_cell.inputs import G, X
from hookmatrix_cell.marks import needs, only_on, requires

pytestmark = pytest.mark.usefixtures("short_collections")


def of_kinds(kinds):
    parameters = [pytest.param(kind, id=kind.name, marks=kind.marks) for kind in kinds]
    return pytest.mark.parametrize("kind", parameters)


# A global hook rightly lives until it is removed. The others are held as a kind that remains is.
LEFT_OUT = {*GLOBAL_KINDS, "forward_pre_kwargs", "forward_kwargs", "always_call", "input_tensor"}
of_local_kinds = of_kinds([kind for kind in KINDS if kind.name not in LEFT_OUT])


def are_released(fw, references):
    # MindSpore frees a pass's graph in another thread, and its next pass waits for that.
    fw.backward(fw.scale(3), X)
    # Freeing one cycle can make native code let go of another.
    while gc.collect():
        pass
    return all(reference() is None for reference in references)


class Tool:
    """Holds a model and its last output, as a profiler or a cache does. Its method is the hook."""

    def __init__(self, fw, calls):
        self.net, self.leaf = fw.model()
        self.calls = calls

    def hook(self, *args):
        self.calls.append(1)

    def run(self, fw):
        self.output = fw.backward(self.net, X).output


@control
def releasing(fw):
    """An object that holds a model, its output and itself is freed once it is dropped."""
    tool = Tool(fw, [])
    tool.itself = tool
    tool.run(fw)
    references = [weakref.ref(tool), weakref.ref(tool.leaf)]
    del tool
    fw.expect("released", are_released(fw, references), True)


@of_local_kinds
@needs(releasing)
def test_hook_is_released_with_its_model(fw, kind):
    """Once a model and its results are dropped, nothing holds its hook, though that was never removed."""
    calls = []

    def hook(*args):
        calls.append(1)

    net, leaf = fw.model()
    kind.register(fw, leaf, hook)
    fw.backward(net, X)
    reference = weakref.ref(hook)
    del net, leaf, hook

    fw.expect("fired", bool(calls), True)
    fw.expect("released", are_released(fw, [reference]), True)


@of_local_kinds
@needs(releasing)
def test_owner_of_a_hook_is_released(fw, kind):
    """An object whose method hooks its own model is a cycle, which the garbage collector can free."""
    calls = []
    tool = Tool(fw, calls)
    kind.register(fw, tool.leaf, tool.hook)
    tool.run(fw)
    reference = weakref.ref(tool)
    del tool

    fw.expect("fired", bool(calls), True)
    fw.expect("released", are_released(fw, [reference]), True)


@needs(releasing)
@pytest.mark.parametrize(
    "kind",
    [pytest.param("tensor"), pytest.param("node", marks=requires(Hook.NODE_PRE))],
)
def test_cache_that_its_own_hook_clears_is_released(fw, kind):
    """An object caches a value, and hooks it to learn of the backward pass. It is freed, though that never comes."""
    calls = []

    def cache_with_a_hook(x):
        tool = Tool(fw, calls)
        tool.output = tool.net(x)
        if kind == "node":
            fw.register(Hook.TENSOR, tool.output.grad_fn, tool.hook)
        else:
            fw.on_grad(tool.output, tool.hook)
        return tool

    fw.adapter.backward(lambda x: cache_with_a_hook(x).output, [fw.variable(X)], fw.tensor(G), [], True)
    fw.expect("calls", len(calls), 1)
    fw.expect("released", are_released(fw, [weakref.ref(cache_with_a_hook(fw.variable(X)))]), True)


@only_on("torch")  # elsewhere a weak reference follows a tensor's Python object, and not its memory
@of_kinds([kind for kind in KINDS if kind.name not in {"saved_tensors", "post_accumulate"}])
def test_what_a_hook_received_is_released_after_the_step(fw, kind):
    """A hooked model that lives on holds none of a finished step's activations and gradients."""
    references = []

    def watch(*args):
        values = [first_of(value) for value in args if not isinstance(value, dict)]
        references.extend(weakref.ref(value) for value in values if isinstance(value, fw.adapter.tensor_type))

    net, leaf = fw.model()
    kind.register(fw, leaf, watch)
    fw.backward(net, X)

    fw.expect("fired", bool(references), True)
    fw.expect("released", are_released(fw, references), True)


class Packed:
    def __init__(self, tensor):
        self.tensor = tensor


@requires(Hook.SAVED_TENSORS)
def test_packed_value_is_released_by_the_backward_pass(fw):
    """What a pack hook returned is freed once it has been used, though the model's output is still held."""
    references = []

    def pack(tensor):
        packed = Packed(tensor)
        references.append(weakref.ref(packed))
        return packed

    def packing(child, x):
        with fw.saved_tensors_hooks(pack, lambda packed: packed.tensor):
            return child(x)

    result = fw.backward(fw.around(fw.parent(packing, fw.scale(3))), X)

    fw.expect("packed", bool(references), True)
    fw.expect("released", are_released(fw, references), True)
    fw.expect("input gradient", result.input, 30 * G)
