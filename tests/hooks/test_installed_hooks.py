"""Hooks that the framework installs itself: parametrizations, weight and spectral norm, pruning and fusion."""

import contextlib
import copy
import dataclasses
import pickle
from collections.abc import Callable

import numpy as np
import pytest

from hookmatrix_cell import Capability, Hook, controls, hooks
from hookmatrix_cell.features import control
from hookmatrix_cell.inputs import G, X, Y
from hookmatrix_cell.marks import (
    at_forward_sites,
    in_python_modes,
    needs,
    needs_no_hook,
    not_in,
    not_in_sot,
    only_on,
    requires,
)

# Both are symmetric, so it does not matter whether a framework keeps a weight transposed.
WEIGHT = np.array([[4, 0], [0, 1]], "float32")
OTHER = np.array([[8, 0], [0, 1]], "float32")
BATCH = np.stack([X, Y])
MASK = np.array([[1, 1], [1, 0]], "float32")


@dataclasses.dataclass(frozen=True)
class Tool:
    name: str
    frameworks: tuple[str, ...]
    install: Callable
    """`install(utils, layer)`, where `utils` is the framework's `nn.utils`."""
    remove: Callable
    effective: Callable
    """The weight that the layer computes with, for the weight that it had."""
    features: tuple = ()


@control
def random_values(fw):
    """A random tensor, such as the one from which a spectral norm starts, has the same values each time it is used."""
    drawn = fw.tensor(X).new_empty(2).normal_()
    fw.expect("the same twice", bool(np.array_equal(fw.numpy(drawn * 1.0), fw.numpy(drawn * 1.0))), True)


def prune(utils, layer):
    utils.prune.custom_from_mask(layer, "weight", layer.weight.new_tensor(MASK))


def remove_parametrization(utils, layer):
    utils.parametrize.remove_parametrizations(layer, "weight")


def normalised(weight):
    return weight / weight.max()


TOOLS = [
    Tool(
        "weight_norm",
        ("torch", "paddle"),
        install=lambda utils, layer: utils.weight_norm(layer),
        remove=lambda utils, layer: utils.remove_weight_norm(layer),
        effective=lambda weight: weight,
    ),
    Tool(
        "spectral_norm",
        ("torch",),
        install=lambda utils, layer: utils.spectral_norm(layer, n_power_iterations=30),
        remove=lambda utils, layer: utils.remove_spectral_norm(layer),
        effective=normalised,
        features=(random_values,),
    ),
    Tool(
        "pruning",
        ("torch",),
        install=prune,
        remove=lambda utils, layer: utils.prune.remove(layer, "weight"),
        effective=lambda weight: weight * MASK,
    ),
    Tool(
        "parametrized_weight_norm",
        ("torch",),
        install=lambda utils, layer: utils.parametrizations.weight_norm(layer),
        remove=remove_parametrization,
        effective=lambda weight: weight,
    ),
    Tool(
        "parametrized_spectral_norm",
        ("torch",),
        install=lambda utils, layer: utils.parametrizations.spectral_norm(layer, n_power_iterations=30),
        remove=remove_parametrization,
        effective=normalised,
        features=(random_values,),
    ),
]
with_each_tool = pytest.mark.parametrize(
    "tool",
    [pytest.param(tool, id=tool.name, marks=[only_on(*tool.frameworks), needs(*tool.features)]) for tool in TOOLS],
)


def utils_of(fw):
    if fw.adapter.package.__name__ == "torch":
        import torch.nn.utils.prune  # noqa: F401 - `nn.utils` does not import it

    return fw.adapter.package.nn.utils


def installed(fw, tool, weight=WEIGHT):
    layer = fw.linear(weight, [0, 0])
    tool.install(utils_of(fw), layer)
    return layer


@needs_no_hook
@in_python_modes
@requires(Capability.FORWARD_PASS)
@not_in_sot
@with_each_tool
def test_installed_hook_follows_loaded_weights(fw, tool):
    """After another state is loaded, the next call computes its weight from that state."""
    layer = installed(fw, tool)

    fw.expect("before", fw.forward(layer, BATCH), BATCH @ tool.effective(WEIGHT))
    fw.load_state_dict(layer, fw.state_dict(installed(fw, tool, OTHER)))
    fw.expect("after", fw.forward(layer, BATCH), BATCH @ tool.effective(OTHER))


@needs_no_hook
@with_each_tool
def test_installed_hook_allows_pass_after_pass(fw, tool):
    """The weight is computed anew for each backward pass."""
    layer = installed(fw, tool)

    expected = np.stack([G, G]) @ tool.effective(WEIGHT)
    fw.expect("input gradients", [fw.backward(layer, BATCH).input for _ in range(2)], [expected] * 2)


@with_each_tool
@at_forward_sites
def test_removing_an_installed_hook_leaves_the_users(fw, tool, site):
    """Hooks that were registered before and after the tool's own apply beside it, and after it is removed."""
    layer = fw.linear(WEIGHT, [0, 0])
    site.register(fw, layer, site.doubled)
    tool.install(utils_of(fw), layer)
    site.register(fw, layer, site.doubled)

    fw.expect("installed", fw.forward(layer, BATCH), 4 * BATCH @ tool.effective(WEIGHT))
    tool.remove(utils_of(fw), layer)
    fw.expect("removed", fw.forward(layer, BATCH), 4 * BATCH @ tool.effective(WEIGHT))


@needs_no_hook
@with_each_tool
def test_removed_tool_leaves_a_plain_state(fw, tool):
    """After removal the layer's state is a plain layer's, and it loads a plain layer's."""
    layer = installed(fw, tool)
    fw.forward(layer, BATCH)
    tool.remove(utils_of(fw), layer)

    fw.expect("state", fw.state_dict(layer), {"weight": tool.effective(WEIGHT), "bias": [0, 0]})
    fw.load_state_dict(layer, fw.state_dict(fw.linear(OTHER, [0, 0])))
    fw.expect("output", fw.forward(layer, BATCH), BATCH @ OTHER)


@needs_no_hook
@needs(controls.pickling)
@with_each_tool
def test_removed_tool_leaves_no_hook_behind(fw, tool):
    """After removal nothing of the tool stands in the way of pickling the layer."""
    layer = installed(fw, tool)
    fw.forward(layer, BATCH)
    tool.remove(utils_of(fw), layer)

    fw.expect("output", fw.forward(pickle.loads(pickle.dumps(layer)), BATCH), BATCH @ tool.effective(WEIGHT))


@needs_no_hook
@needs(controls.copying)
@with_each_tool
def test_copy_has_installed_hooks_of_its_own(fw, tool):
    """A deep copy of a layer that has run computes its own weight, and keeps a hook that the original loses."""
    layer = installed(fw, tool)
    fw.forward(layer, BATCH)
    duplicate = copy.deepcopy(layer)
    fw.load_state_dict(duplicate, fw.state_dict(installed(fw, tool, OTHER)))

    fw.expect("copy", fw.forward(duplicate, BATCH), BATCH @ tool.effective(OTHER))
    fw.expect("original", fw.forward(layer, BATCH), BATCH @ tool.effective(WEIGHT))
    # A parametrization is no hook: it is a property of a class that both copies share.
    if tool.remove is not remove_parametrization:
        tool.remove(utils_of(fw), layer)
        fw.expect("copy after removal", fw.forward(duplicate, BATCH), BATCH @ tool.effective(OTHER))


@needs_no_hook
@pytest.mark.also_in("saved")
@not_in("script")
@with_each_tool
def test_installed_hook_survives_saving(fw, tool):
    """A saved model computes with the weight that the tool makes."""
    net = fw.around(installed(fw, tool))

    # A trace forgets the spectral norm's own no_grad, without which its `out=` raises, hook or no hook.
    with fw.no_grad():
        fw.expect("output", fw.forward(net, BATCH), 10 * BATCH @ tool.effective(WEIGHT))


@with_each_tool
def test_hooks_on_the_weights_behind_a_tool(fw, tool):
    """Each parameter from which the weight is computed fires its hook once, and the hook's result is stored."""
    layer = installed(fw, tool)
    for weight in layer.parameters():
        if fw.adapter.tracks_gradient(weight):
            fw.on_grad(weight, lambda grad: grad * 0.0 + 1.0)

    gradients = [fw.numpy(grad) for grad in fw.backward(layer, BATCH).weights]
    fw.expect("all replaced", [bool((grad == 1).all()) for grad in gradients], [True] * len(gradients))


@only_on("torch")
@pytest.mark.parametrize("cached", [False, True], ids=["plain", "cached"])
def test_hook_on_a_parametrization_itself(fw, cached):
    """A parametrization is a module: its hook fires each time that the weight is computed, and its result counts."""
    import torch

    leaf, step, calls = fw.scale(3), torch.nn.Identity(), []
    torch.nn.utils.parametrize.register_parametrization(leaf, "weight", step)
    fw.on_forward(step, lambda module, args, output: calls.append(1) or output + 1.0)

    with torch.nn.utils.parametrize.cached() if cached else contextlib.nullcontext():
        fw.expect("output", fw.forward(fw.chain(leaf, leaf), X), 16 * X)
    fw.expect("calls", len(calls), 1 if cached else 2)


@only_on("torch")
@needs_no_hook
def test_parametrized_weight_norm_loads_an_old_state(fw):
    """The load hook that the parametrized weight norm installs takes the keys of the older weight norm."""
    old, new = installed(fw, TOOLS[0], OTHER), installed(fw, TOOLS[3])

    fw.load_state_dict(fw.sequential(new), fw.state_dict(fw.sequential(old)))
    fw.expect("output", fw.forward(new, BATCH), BATCH @ OTHER)


@only_on("paddle")
@at_forward_sites
def test_hook_applies_beside_paddles_spectral_norm(fw, site):
    """A hook applies beside the pre-hook that divides the weight by its largest singular value."""
    layer = fw.adapter.package.nn.utils.spectral_norm(fw.linear(WEIGHT, [0, 0]), n_power_iterations=30)
    site.register(fw, layer, site.doubled)

    fw.expect("output", fw.forward(layer, BATCH), 2 * BATCH @ normalised(WEIGHT))


def fused(fw, net):
    from torch.ao.quantization import fuse_modules

    return fuse_modules(net.eval(), [["0", "1"]])


@control
def fusion(fw):
    """A linear layer and a ReLU that are fused give the right output."""
    net = fw.sequential(fw.linear(WEIGHT, [0, 0]), fw.relu())
    fw.expect("output", fw.forward(fused(fw, net), BATCH), np.maximum(BATCH @ WEIGHT, 0))


@only_on("torch")
@needs(fusion)
@pytest.mark.parametrize("with_kwargs", [False, True], ids=["plain", "with_kwargs"])
def test_fusing_layers_keeps_their_outer_hooks(fw, with_kwargs):
    """The first layer's pre-hook and the last layer's forward hook go over to the fused layer, with their options."""
    net = fw.sequential(fw.linear(WEIGHT, [0, 0]), fw.relu())
    fw.register(Hook.FORWARD_PRE, net[0], hooks.input_plus_one)
    if with_kwargs:
        fw.on_forward(net[1], lambda module, args, kwargs, output: output - 3.0, with_kwargs=True)
    else:
        fw.on_forward(net[1], hooks.output_minus_three)

    fw.expect("output", fw.forward(fused(fw, net), BATCH), np.maximum((BATCH + 1) @ WEIGHT, 0) - 3)


@control
def summaries(fw):
    """`paddle.summary` counts a model's weights."""
    summary = fw.adapter.package.summary(fw.sequential(fw.linear(WEIGHT, [0, 0])), (2, 2))
    fw.expect("weights", summary["total_params"], 6)


@only_on("paddle")
@needs(summaries)
@at_forward_sites
def test_summarising_a_model_leaves_its_hooks(fw, site):
    """`paddle.summary` hooks every layer for one call, and takes away its own hooks and no others."""
    layer = fw.linear(WEIGHT, [0, 0])
    net = fw.sequential(layer)
    site.register(fw, layer, site.doubled)

    fw.adapter.package.summary(net, (2, 2))
    fw.expect("output", fw.forward(net, BATCH), 2 * BATCH @ WEIGHT)
