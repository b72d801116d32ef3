"""Hooks that a model registers while it runs, and so inside compiled code. On a tensor that lives on, they pile up."""

import pytest

from hookmatrix_cell import Capability, Hook, hooks
from hookmatrix_cell.crossing import Settings, check_change, check_observer
from hookmatrix_cell.crossing.reference import INPUT_GRADIENT, OUTPUT, WEIGHT_GRADIENTS
from hookmatrix_cell.inputs import G, X
from hookmatrix_cell.marks import compiled_too, eager_only, in_python_modes, in_quick_modes, not_in, not_on, requires
from hookmatrix_cell.sites import BACKWARD, FORWARD, FORWARD_PRE

FORWARD_PASS = requires(Capability.FORWARD_PASS)
LEAF_HOOKS = requires(Capability.LEAF_HOOKS)
SETTINGS = Settings()


def registration_name(fw, kind):
    """A compiler cannot read `fw`, so the models below call the framework's own method."""
    return fw.adapter.hook_names.get(kind, kind.value)


# These go round `fw`. Through `hooks.plus_one`, the planted fault `no_hooks` still silences them.


def input_plus_one(module, args):
    return (hooks.plus_one(args[0]),)


def output_plus_one(module, args, output):
    return hooks.plus_one(output)


def grad_input_plus_one(module, grad_input, grad_output):
    return (hooks.plus_one(grad_input[0]),)


def plain_call(child, x):
    return child(x)


@compiled_too
@not_in("inductor", "bytecode", "graph")
@FORWARD_PASS
@not_on("jittor")  # it has no handles
@pytest.mark.parametrize(
    ("site", "hook"),
    [
        pytest.param(FORWARD_PRE, input_plus_one, id="forward_pre", marks=not_in("sot")),
        pytest.param(FORWARD, output_plus_one, id="forward"),
        pytest.param(BACKWARD, grad_input_plus_one, id="backward", marks=requires(Hook.BACKWARD)),
    ],
)
def test_model_may_hook_its_child_for_one_call(fw, site, hook):
    """A model registers a hook, calls its child and removes the hook. The hook applies once in each run."""
    name = registration_name(fw, Hook[site.name.upper()])

    def hooked_call(child, x):
        handle = getattr(child, name)(hook)
        output = child(x)
        handle.remove()
        return output

    net = fw.around(fw.parent(hooked_call if fw.with_hooks else plain_call, fw.scale(3)))

    fw.expect("results", [site.measure(fw, net) for _ in range(2)], [site.result(lambda value: value + 1)] * 2)


@in_python_modes
@FORWARD_PASS
def test_hook_that_a_model_leaves_on_its_child_stays(fw):
    """A model registers one more forward hook in each run, and removes none. Each run applies all of them."""
    name = registration_name(fw, Hook.FORWARD)

    def hooked_call(child, x):
        getattr(child, name)(output_plus_one)
        return child(x)

    net = fw.around(fw.parent(hooked_call if fw.with_hooks else plain_call, fw.scale(3)))

    fw.expect("first run", fw.forward(net, X), 5 * (6 * X + 1))
    fw.expect("second run", fw.forward(net, X), 5 * (6 * X + 2))


@in_python_modes
@not_in("sot")  # it skips saved-tensor hooks wherever they are entered
@FORWARD_PASS
@requires(Hook.SAVED_TENSORS)
def test_model_may_enter_saved_tensor_hooks(fw):
    """Saved-tensor hooks that a model enters around one child apply to that child, and to no other."""
    context = fw.saved_tensors_hooks(hooks.doubled, hooks.plus_one)

    def hooked_call(child, x):
        with context:
            return child(x)

    net = fw.around(fw.parent(hooked_call, fw.scale(3)))

    fw.expect("input gradient", fw.backward(net, X).input, 10 * G * (2 * 3 + 1))


# Hooks that pile up


def hooks_its_weight(child, x):
    child.weight.register_hook(hooks.plus_one)
    return x * child.weight


def hooks_a_product(child, x):
    product = child.weight * 1.0
    product.register_hook(hooks.plus_one)
    return x * product


def hooks_a_view(child, x):
    view = child.weight.reshape((2, 1))
    view.register_hook(hooks.plus_one)
    return x * view.reshape((2,))


def three_weight_gradients(fw, body):
    net = fw.parent(body if fw.with_hooks else plain_call, fw.scale(3))
    return [fw.backward(net, X).weights[0] for _ in range(3)]


@in_quick_modes
@LEAF_HOOKS
def test_hooks_pile_up_on_a_weight(fw):
    """A weight outlives the step, so a model that hooks it in each step has one more hook each time."""
    fw.expect("weight gradients", three_weight_gradients(fw, hooks_its_weight), [G * X + 1, G * X + 2, G * X + 3])


@in_python_modes
@pytest.mark.parametrize(
    "body", [pytest.param(hooks_a_product, marks=eager_only), hooks_a_view], ids=["product", "view"]
)
def test_hooks_do_not_pile_up_on_what_is_made_from_a_weight(fw, body):
    """A value that each step makes anew has only that step's hook, even if it shares the weight's memory."""
    fw.expect("weight gradients", three_weight_gradients(fw, body), [G * X + 1] * 3)


@LEAF_HOOKS
@pytest.mark.parametrize("removed", [False, True], ids=["left", "removed"])
@pytest.mark.parametrize("lasting", ["weight", "input"])
def test_forward_hook_hooks_an_output_that_outlives_the_step(fw, lasting, removed):
    """A module returns its weight, or an input that is used again. Hooks on that pile up, unless each is removed."""
    table, x, handles = fw.scale(3), fw.variable(X), []
    source = fw.parent(lambda child, x: {"weight": child.weight, "input": x}[lasting], table)
    net = fw.parent(lambda child, x: child(x) * 1.0 + x * table.weight, source)
    calls = []
    fw.on_forward(source, lambda module, args, output: handles.append(fw.on_grad(output, lambda grad: calls.append(1))))

    counts = []
    for _ in range(3):
        fw.adapter.backward(net, [x], fw.tensor(G), [table.weight], True)
        counts.append(len(calls))
        calls.clear()
        if removed:
            handles.pop().remove()
    fw.expect("calls in each step", counts, [1, 1, 1] if removed else [1, 2, 3])


@SETTINGS.add(without={"input_tensor"}, forward_calls=3, backward_calls=3)
def one_input_in_three_steps(fw, hooked):
    """A module is given the very same tensor in each of three steps."""
    net, x = fw.chain(hooked(fw.scale(3)), fw.scale(5)), fw.variable(2 * X)
    for _ in range(3):
        last = fw.adapter.backward(net, [x], fw.tensor(G), fw.adapter.parameters(net), True)
    # The usual model's first factor is left out, so its gradients are made from the input's.
    weights = [last.input * fw.tensor(X), *last.weights]
    return {OUTPUT: last.output, INPUT_GRADIENT: last.input * 2.0, WEIGHT_GRADIENTS: weights}


@SETTINGS.with_changing_hooks()
def test_hook_applies_once_in_a_later_step(fw, setting, kind):
    """No kind of hook leaves anything on a long-lived input or weight that makes it apply twice in a later step."""
    check_change(fw, setting, kind)


@SETTINGS.with_every_hook()
def test_observer_fires_once_in_each_step(fw, setting, kind):
    """Each kind of hook fires once in each step, though the input and the weight stay the same tensors."""
    check_observer(fw, setting, kind)
