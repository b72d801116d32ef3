"""Pack and unpack hooks on the tensors that are saved for the backward pass."""

import numpy as np

from hookmatrix_cell import hooks
from hookmatrix_cell.inputs import G, X, Y
from hookmatrix_cell.marks import compiled_too, needs_no_hook, only_on


def square(x):
    return x * x


def unchanged(value):
    return value


def test_pack_and_unpack_that_change_nothing(fw):
    """Hooks that hand each tensor back as it was are called, and leave every gradient as it was."""
    net, _ = fw.model()
    seen = set()

    with fw.saved_tensors_hooks(lambda t: seen.add("pack") or t, lambda t: seen.add("unpack") or t):
        result = fw.backward(net, X)
    fw.expect("input gradient", result.input, 30 * G)
    fw.expect("weight gradients", result.weights, [15 * G * X, 10 * G * X, 6 * G * X])
    fw.expect("called", sorted(seen), ["pack", "unpack"])


@compiled_too
def test_backward_uses_what_unpack_returns(fw):
    """The gradient is computed from the unpacked value, and the output from the original."""
    # The seed is saved too, and squaring leaves a seed of ones as it is.
    with fw.saved_tensors_hooks(unchanged, square):
        result = fw.backward(fw.function(square), X, seed=[1, 1])

    fw.expect("output", result.output, X * X)
    fw.expect("input gradient", result.input, 2 * X * X)


def test_unpack_receives_what_pack_returned(fw):
    """Pack may return any object, even a false one, and each comes back to unpack for its own tensor."""
    store = []

    def pack(tensor):
        store.append(fw.numpy(tensor))
        return len(store) - 1

    def body(a, b):
        with fw.saved_tensors_hooks(pack, lambda index: fw.tensor(2 * store[index])):
            return a * b

    fw.expect("input gradients", fw.backward(fw.variadic(body), X, Y).inputs, [2 * Y * G, 2 * X * G])


def test_each_saved_tensor_is_packed_and_unpacked_once(fw):
    """A product saves both factors: each is packed during the forward pass and unpacked during the backward pass."""
    events = []

    def body(a, b):
        with fw.saved_tensors_hooks(lambda t: events.append("pack") or t, lambda t: events.append("unpack") or t):
            product = a * b
        events.append("forward done")
        return product

    fw.backward(fw.variadic(body), X, Y)
    fw.expect("events", events, ["pack", "pack", "forward done", "unpack", "unpack"])


def test_saved_tensor_hooks_end_with_their_context(fw):
    """What was saved inside is unpacked by its hook later; what is saved afterwards is not touched."""

    def body(x):
        with fw.saved_tensors_hooks(unchanged, hooks.plus_one):
            inside = x * x
        return inside + x * x * 5.0

    fw.expect("input gradient", fw.backward(fw.function(body), X).input, (2 * (X + 1) + 10 * X) * G)


def test_saved_tensor_hooks_end_when_their_context_raises(fw):
    """An exception that leaves the context takes the hooks away too."""
    net = fw.function(square)

    def run_then_fail():
        with fw.saved_tensors_hooks(unchanged, square):
            fw.expect("inside", fw.backward(net, X, seed=[1, 1]).input, 2 * X * X)
            hooks.fail()

    fw.expect_error("error", run_then_fail, KeyError, "planted in a hook")
    fw.expect("afterwards", fw.backward(net, X).input, 2 * X * G)


def test_saved_tensor_hooks_nest(fw):
    """Only the innermost pair applies, and the outer pair returns when the inner context ends."""

    def body(x):
        with fw.saved_tensors_hooks(unchanged, hooks.plus_one):
            with fw.saved_tensors_hooks(unchanged, hooks.minus_three):
                inner = x * x
            outer = x * x
        return inner + outer * 5.0

    fw.expect("input gradient", fw.backward(fw.function(body), X).input, (2 * (X - 3) + 10 * (X + 1)) * G)


def test_exception_in_unpack_reaches_the_caller(fw):
    """The backward pass fails with the hook's message, and the next one, without hooks, works."""
    with fw.saved_tensors_hooks(unchanged, hooks.fail):
        fw.expect_error("error", lambda: fw.backward(fw.function(square), X).input, saying="planted in a hook")
    fw.expect("afterwards", fw.backward(fw.function(square), X).input, 2 * X * G)


def test_exception_in_pack_reaches_the_caller(fw):
    """The forward pass fails with the hook's message."""
    with fw.saved_tensors_hooks(hooks.fail, unchanged):
        fw.expect_error("error", lambda: fw.backward(fw.function(square), X).input, saying="planted in a hook")


def test_unpack_runs_in_each_pass_over_one_graph(fw):
    """What unpack returned is not kept for the next pass."""
    shift = []

    def body(x):
        with fw.saved_tensors_hooks(unchanged, lambda tensor: tensor + float(len(shift))):
            return x * x

    pull = fw.pullback(fw.function(body), X)
    gradients = [shift.append(1) or pull(G) for _ in range(12)]
    fw.expect("input gradients", gradients, [2 * (X + passes) * G for passes in range(1, 13)])


def test_saved_tensors_keep_float64(fw):
    """A tensor passes through pack and unpack with its dtype and every bit."""
    thirds = np.array([1, -2]) / 3

    def body(x):
        with fw.saved_tensors_hooks(unchanged, hooks.doubled):
            return x * x

    result = fw.backward(fw.function(body), thirds, seed=np.ones(2))
    fw.expect("input gradient", result.input, {"float64": 4 * thirds}, exact=True)


@needs_no_hook
@only_on("torch")
def test_hooks_on_one_saved_tensor(fw):
    """A pair of hooks that is put on one saved tensor of a node changes that tensor only."""

    def body(a, b):
        product = a * b
        product.grad_fn._raw_saved_other.register_hooks(unchanged, lambda tensor: tensor + 1.0)
        return product

    fw.expect("input gradients", fw.backward(fw.variadic(body), X, Y).inputs, [(Y + 1) * G, X * G])


@only_on("torch", "paddle")
def test_tensor_hook_on_a_value_that_is_packed(fw):
    """A value's own hook fires once, though the backward pass works on an unpacked copy of that value."""

    def body(x):
        y = x * 3.0
        fw.on_grad(y, hooks.plus_one)
        with fw.saved_tensors_hooks(fw.numpy, fw.tensor):
            return y * y

    fw.expect("input gradient", fw.backward(fw.function(body), X).input, 3 * (6 * X * G + 1))
