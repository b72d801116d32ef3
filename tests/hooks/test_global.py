"""Hooks on every module at once."""

import numpy as np
import pytest

from hookmatrix_cell import Hook, controls, hooks
from hookmatrix_cell.inputs import G, X, Y
from hookmatrix_cell.marks import compiled_too, needs, only_on
from hookmatrix_cell.sites import BACKWARD, BACKWARD_PRE, FORWARD, FORWARD_PRE

SIGMOID = 1 / (1 + np.exp(-X))
SLOPE = SIGMOID * (1 - SIGMOID)

of_every_kind = pytest.mark.parametrize(
    ("kind", "site"),
    [
        pytest.param(Hook.GLOBAL_FORWARD_PRE, FORWARD_PRE, id="forward_pre"),
        pytest.param(Hook.GLOBAL_FORWARD, FORWARD, id="forward"),
        pytest.param(Hook.GLOBAL_BACKWARD_PRE, BACKWARD_PRE, id="backward_pre"),
        pytest.param(Hook.GLOBAL_BACKWARD, BACKWARD, id="backward"),
    ],
)


def only_for(leaf, hook):
    return lambda module, *args: hook(module, *args) if module is leaf else None


def test_global_backward_hook_doubles_a_gradient(fw):
    """On a sigmoid it fires once, doubles the input gradient, and is gone after removal."""
    sigmoid = fw.sigmoid()
    spy, calls = fw.spy(sigmoid=sigmoid)
    handle = fw.register(Hook.GLOBAL_BACKWARD, None, lambda *args: spy(*args) or hooks.grad_input_doubled(*args))

    fw.expect("hooked", fw.backward(sigmoid, X).input, 2 * SLOPE * G)
    handle.remove()
    fw.expect("removed", fw.backward(sigmoid, X).input, SLOPE * G)
    fw.expect("calls", calls, [("sigmoid", (SLOPE * G,), (G,))])


def test_global_backward_pre_hook_halves_a_gradient(fw):
    """On a sigmoid it fires once, halves the output gradient, and is gone after removal."""
    sigmoid = fw.sigmoid()
    spy, calls = fw.spy(sigmoid=sigmoid)
    handle = fw.register(Hook.GLOBAL_BACKWARD_PRE, None, lambda module, grads: spy(module, grads) or (grads[0] * 0.5,))

    fw.expect("hooked", fw.backward(sigmoid, X).input, SLOPE * G / 2)
    handle.remove()
    fw.expect("removed", fw.backward(sigmoid, X).input, SLOPE * G)
    fw.expect("calls", calls, [("sigmoid", (G,))])


@compiled_too
def test_global_forward_hook_fires_once_per_module(fw):
    """It applies to each of two layers and to their parent, and to no wrapper that compiling adds."""
    net = fw.chain(fw.scale(2), fw.scale(3))
    fw.register(Hook.GLOBAL_FORWARD, None, hooks.output_plus_one)

    fw.expect("output", fw.forward(net, X), 3 * (2 * X + 1) + 1 + 1)


@compiled_too
def test_global_pre_hook_fires_once_per_module(fw):
    """It applies to the parent and to each of its two layers."""
    net = fw.chain(fw.scale(2), fw.scale(3))
    fw.register(Hook.GLOBAL_FORWARD_PRE, None, hooks.input_plus_one)

    fw.expect("output", fw.forward(net, X), 3 * (2 * (X + 1 + 1) + 1))


def test_global_forward_hooks_receive_each_module(fw):
    """Modules made before and after the registration both appear, with their own inputs and outputs."""
    early = fw.scale(3)
    seen = []
    fw.register(Hook.GLOBAL_FORWARD_PRE, None, lambda *args: seen.append(args))
    fw.register(Hook.GLOBAL_FORWARD, None, lambda *args: seen.append(args))
    late = fw.scale(7)

    fw.forward(late, fw.forward(early, X))
    spy, calls = fw.spy(early=early, late=late)
    for args in seen:
        spy(*args)
    fw.expect("calls", calls, [("early", (X,)), ("early", (X,), 3 * X), ("late", (3 * X,)), ("late", (3 * X,), 21 * X)])


@of_every_kind
def test_global_hooks_run_in_order_before_local_ones(fw, kind, site):
    """Global hooks come first, in their own order, even before an older hook that was prepended."""
    net, leaf = fw.model()
    fw.register(kind, None, only_for(leaf, site.plus_one))
    site.register(fw, leaf, site.minus_three, prepend=True)
    fw.register(kind, None, only_for(leaf, site.doubled))

    fw.expect("result", site.measure(fw, net), site.result(lambda value: 2 * (value + 1) - 3))


@of_every_kind
def test_global_hook_is_removed_alone(fw, kind, site):
    """Removing a global hook, even twice, leaves the other global hook and the local one."""
    net, leaf = fw.model()
    handle = fw.register(kind, None, only_for(leaf, site.plus_one))
    fw.register(kind, None, only_for(leaf, site.doubled))
    site.register(fw, leaf, site.minus_three)

    fw.expect("hooked", site.measure(fw, net), site.result(lambda value: 2 * (value + 1) - 3))
    handle.remove()
    handle.remove()
    fw.expect("removed", site.measure(fw, net), site.result(lambda value: 2 * value - 3))


@of_every_kind
def test_global_hook_fires_in_evaluation(fw, kind, site):
    """A global hook applies to a model in evaluation mode that has no hook of its own, on every call."""
    net, leaf = fw.model()
    fw.register(kind, None, only_for(leaf, site.plus_one))
    fw.set_training(net, False)

    fw.expect("results", [site.measure(fw, net) for _ in range(3)], [site.result(lambda value: value + 1)] * 3)


@of_every_kind
def test_global_observer_keeps_a_replacement(fw, kind, site):
    """A global hook that returns nothing neither undoes the hook before it nor stops the one after it."""
    net, leaf = fw.model()
    for hook in (site.plus_one, hooks.observe, site.doubled, hooks.observe):
        fw.register(kind, None, only_for(leaf, hook))

    fw.expect("result", site.measure(fw, net), site.result(lambda value: 2 * (value + 1)))


def test_global_forward_hooks_fire_without_gradients(fw):
    """Global forward hooks and pre-hooks fire while gradient recording is off."""
    leaf = fw.scale(3)
    fw.register(Hook.GLOBAL_FORWARD_PRE, None, hooks.input_plus_one)
    fw.register(Hook.GLOBAL_FORWARD, None, hooks.output_doubled)

    with fw.no_grad():
        fw.expect("output", fw.forward(leaf, X), 6 * (X + 1))


def test_global_forward_hooks_may_return_bare_zeros(fw):
    """A global pre-hook's bare tensor stands for a tuple of one, and only None leaves a value alone."""
    leaf = fw.function(lambda x: x + 1.0)
    outputs = [None, fw.tensor([0]), 0, ()]
    fw.register(Hook.GLOBAL_FORWARD_PRE, None, lambda module, args: args[0] * 0.0)
    fw.register(Hook.GLOBAL_FORWARD, None, lambda module, args, output: outputs.pop(0))

    fw.expect("outputs", [fw.forward(leaf, X[:1]) for _ in range(4)], [[1], [0], 0, ()])


@of_every_kind
def test_global_hooks_keep_float64(fw, kind, site):
    """Values and gradients pass through a global hook with their dtype and every bit."""
    thirds = np.array([1, -2]) / 3
    leaf = fw.scale(2, dtype="float64")
    fw.register(kind, None, site.doubled)

    fw.expect("input gradient", fw.backward(leaf, thirds, seed=thirds).input, {"float64": 4 * thirds}, exact=True)
    factor = 4 if site in (FORWARD_PRE, FORWARD) else 2
    fw.expect("output", fw.forward(leaf, thirds), {"float64": factor * thirds}, exact=True)


@pytest.mark.parametrize("kind", [Hook.GLOBAL_BACKWARD_PRE, Hook.GLOBAL_BACKWARD], ids=["backward_pre", "backward"])
def test_global_backward_hook_may_return_zeros(fw, kind):
    """A gradient of zeros replaces like any other."""
    net, leaf = fw.model()
    fw.register(kind, None, only_for(leaf, lambda *args: (args[1][0] * 0.0,)))

    fw.expect("input gradient", fw.backward(net, X).input, [0, 0])


def test_global_backward_hooks_receive_each_module(fw):
    """The parent's pre-hook runs first and its hook last, with each child's two in between, the later child first."""
    first, second = fw.scale(2), fw.scale(3)
    net = fw.chain(first, second)
    spy, calls = fw.spy(net=net, first=first, second=second)
    fw.register(Hook.GLOBAL_BACKWARD_PRE, None, spy)
    fw.register(Hook.GLOBAL_BACKWARD, None, spy)

    fw.backward(net, X)
    of_second = [("second", (G,)), ("second", (3 * G,), (G,))]
    of_first = [("first", (3 * G,)), ("first", (6 * G,), (3 * G,))]
    fw.expect("calls", calls, [("net", (G,)), *of_second, *of_first, ("net", (6 * G,), (G,))])


def test_global_forward_hook_with_kwargs(fw):
    """A global forward hook can ask for the keywords."""
    leaf = fw.variadic(lambda x, shift: x * 3.0 + shift)
    fw.register(
        Hook.GLOBAL_FORWARD, None, lambda module, args, kwargs, output: output * kwargs["shift"], with_kwargs=True
    )

    fw.expect("output", fw.forward(leaf, X, shift=Y), (3 * X + Y) * Y)


def test_global_always_call_hook_runs_when_the_module_raises(fw):
    """Of two global forward hooks, only the one with `always_call` runs after an error, and once."""
    leaf = fw.function(hooks.fail)
    spy, calls = fw.spy(leaf=leaf)
    fw.register(Hook.GLOBAL_FORWARD, None, lambda *args: spy("ordinary"))
    fw.register(Hook.GLOBAL_FORWARD, None, spy, always_call=True)

    fw.expect_error("error", lambda: fw.forward(leaf, X), KeyError, "planted in a hook")
    fw.expect("calls", calls, [("leaf", (X,), None)])


@only_on("torch")
def test_global_always_call_hook_keeps_its_keywords_after_an_error(fw):
    """A global hook that asked for keywords gets them when the module raises, too."""
    leaf = fw.variadic(lambda x, shift: hooks.fail())
    spy, calls = fw.spy(leaf=leaf)
    fw.register(Hook.GLOBAL_FORWARD, None, spy, always_call=True, with_kwargs=True)

    fw.expect_error("error", lambda: fw.forward(leaf, X, shift=Y), KeyError, "planted in a hook")
    fw.expect("calls", calls, [("leaf", (X,), {"shift": Y}, None)])


def test_global_always_call_hook_is_not_repeated(fw):
    """One that has run is not run again when a later hook raises."""
    leaf = fw.scale(3)
    spy, calls = fw.spy(leaf=leaf)
    fw.register(Hook.GLOBAL_FORWARD, None, spy, always_call=True)
    fw.on_forward(leaf, hooks.fail)

    fw.expect_error("error", lambda: fw.forward(leaf, X), KeyError, "planted in a hook")
    fw.expect("calls", calls, [("leaf", (X,), 3 * X)])


@needs(controls.buffer_assignment)
def test_buffer_registration_hooks_chain_on_assignment(fw):
    """Assigning to a buffer fires them too, each on the result of the one before, and an observer undoes nothing."""
    leaf = fw.scale(3)
    fw.add_buffer(leaf, "kept", X)
    for change in (hooks.plus_one, hooks.observe, hooks.doubled):
        fw.register(Hook.GLOBAL_BUFFER, None, lambda module, name, buffer, change=change: change(buffer))

    leaf.kept = fw.tensor(Y)
    fw.expect("buffer", leaf.kept, 2 * (Y + 1))


def test_buffer_registration_hook_replaces_the_buffer(fw):
    """It receives the module, the name and the tensor, its result is stored, and it is gone after removal."""
    leaf = fw.scale(3)
    spy, calls = fw.spy(leaf=leaf)
    handle = fw.register(Hook.GLOBAL_BUFFER, None, lambda *args: spy(*args) or args[2] + 1.0)

    fw.add_buffer(leaf, "hooked", X)
    handle.remove()
    fw.add_buffer(leaf, "plain", X)
    fw.expect("buffers", [leaf.hooked, leaf.plain], [X + 1, X])
    fw.expect("calls", calls, [("leaf", "hooked", X)])


def test_parameter_registration_hook_replaces_the_parameter(fw):
    """It receives the module, the name and the parameter, its result is stored, and it is gone after removal."""
    other = fw.scale(7)
    spy, calls = fw.spy()
    handle = fw.register(Hook.GLOBAL_PARAMETER, None, lambda module, name, weight: spy(name, weight) or other.weight)

    hooked = fw.scale(3)
    handle.remove()
    fw.expect("outputs", [fw.forward(hooked, X), fw.forward(fw.scale(3), X)], [7 * X, 3 * X])
    fw.expect("calls", calls, [("weight", [3, 3])])


def test_child_registration_hook_replaces_the_child(fw):
    """It receives the parent, the name and the child, its result is stored, and it is gone after removal."""
    leaf, other = fw.scale(3), fw.scale(7)
    spy, calls = fw.spy(leaf=leaf)
    handle = fw.register(Hook.GLOBAL_CHILD, None, lambda parent, name, child: spy(name, child) or other)

    hooked = fw.parent(lambda child, x: child(x), leaf)
    handle.remove()
    plain = fw.parent(lambda child, x: child(x), leaf)
    fw.expect("outputs", [fw.forward(hooked, X), fw.forward(plain, X)], [7 * X, 3 * X])
    fw.expect("calls", calls, [("child", "leaf")])
