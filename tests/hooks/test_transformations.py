"""Hooks on modules that are copied, converted, rewritten or given hooks by the framework itself."""

import copy
import io

import numpy as np

from hookmatrix_cell import Capability
from hookmatrix_cell.crossing import Settings, check_change, check_observer
from hookmatrix_cell.crossing.kinds import GLOBAL_KINDS, GRADIENT_KINDS, WEIGHT_KINDS
from hookmatrix_cell.crossing.reference import INPUT_GRADIENT, OUTPUT
from hookmatrix_cell.inputs import X
from hookmatrix_cell.marks import in_quick_modes, only_on, requires

SETTINGS = Settings()
TORCH = only_on("torch")
# These settings replace the weight, or the module's method, which such hooks stay with.
OF_THE_MODULE = {*WEIGHT_KINDS, "saved_tensors"}


def without_weights(fw, net):
    result = fw.backward(net, X)
    return {OUTPUT: result.output, INPUT_GRADIENT: result.input}


# Containers


@SETTINGS.add()
def member_of_a_container(fw, hooked):
    """A module runs as a member of the framework's sequential container."""
    return fw.backward(fw.sequential(fw.scale(2), hooked(fw.scale(3)), fw.scale(5)), X)


@SETTINGS.add()
def container_itself(fw, hooked):
    """The framework's sequential container runs inside another."""
    return fw.backward(fw.sequential(fw.scale(2), hooked(fw.sequential(fw.scale(3))), fw.scale(5)), X)


@SETTINGS.add(TORCH)
def slice_of_a_container(fw, hooked):
    """A slice of a sequential container runs the same members."""
    return fw.backward(fw.sequential(fw.scale(7), fw.scale(2), hooked(fw.scale(3)), fw.scale(5))[1:], X)


# Copies and conversions


@SETTINGS.add(without=OF_THE_MODULE)
def deep_copy(fw, hooked):
    """A deep copy of a model is differentiated."""
    return fw.backward(copy.deepcopy(fw.around(hooked(fw.scale(3)))), X)


@SETTINGS.add(only_on("torch", "paddle"))
def shallow_copy(fw, hooked):
    """A shallow copy of a module is differentiated."""
    return fw.backward(fw.around(copy.copy(hooked(fw.scale(3)))), X)


@SETTINGS.add()
def reloaded_weights(fw, hooked):
    """A module loads the state of another."""
    leaf = hooked(fw.scale(7))
    fw.load_state_dict(leaf, fw.state_dict(fw.scale(3)))
    return fw.backward(fw.around(leaf), X)


@SETTINGS.add(only_on("torch", "paddle"))
def converted_and_back(fw, hooked):
    """A module is converted to float16 and back."""
    leaf, package = hooked(fw.scale(3)), fw.adapter.package
    leaf.to(dtype=package.float16)
    leaf.to(dtype=package.float32)
    return fw.backward(fw.around(leaf), X)


@SETTINGS.add(TORCH)
def converted_by_swapping(fw, hooked):
    """A module is converted to float16 and back while conversions swap the contents of its parameters."""
    future = fw.adapter.package.__future__
    before = future.get_swap_module_params_on_conversion()
    future.set_swap_module_params_on_conversion(True)
    try:
        return converted_and_back(fw, hooked)
    finally:
        future.set_swap_module_params_on_conversion(before)


@SETTINGS.add(TORCH, without=WEIGHT_KINDS)
def materialised_from_meta(fw, hooked):
    """A module goes to the meta device, and then is assigned saved weights."""
    import torch

    file = io.BytesIO()
    torch.save(fw.scale(3).state_dict(), file)
    file.seek(0)
    leaf = hooked(fw.scale(7).to("meta"))
    leaf.load_state_dict(torch.load(file), assign=True)
    return fw.backward(fw.around(leaf), X)


@SETTINGS.add(TORCH, without=WEIGHT_KINDS)
def lazy_module(fw, hooked):
    """A lazy module makes its weight at its first call, and then changes its class."""
    import torch

    class Lazy(torch.nn.modules.lazy.LazyModuleMixin, torch.nn.Module):
        cls_to_become = type(fw.scale(3))
        forward = cls_to_become.forward

        def __init__(self):
            super().__init__()
            self.weight = torch.nn.UninitializedParameter(device=fw.adapter.device)

        def initialize_parameters(self, x):
            self.weight.materialize((2,))
            torch.nn.init.constant_(self.weight, 3)

    return fw.backward(fw.around(hooked(Lazy())), X)


# Hooks that the framework installs


def parametrized(fw, leaf):
    import torch

    return torch.nn.utils.parametrize.register_parametrization(leaf, "weight", torch.nn.Identity())


def pruned(fw, leaf):
    from torch.nn.utils import prune

    return prune.identity(leaf, "weight")


def weight_normed(fw, leaf):
    """The weight norm that works through a forward pre-hook."""
    package = fw.adapter.package
    if package.__name__ == "jittor":
        from jittor.weightnorm import weight_norm

        return weight_norm(leaf, "weight", 0)
    return package.nn.utils.weight_norm(leaf, "weight", 0)


@SETTINGS.add(TORCH, compiled=True)
def parametrized_afterwards(fw, hooked):
    """A module's weight is given a parametrization."""
    return fw.backward(fw.around(parametrized(fw, hooked(fw.scale(3)))), X)


@SETTINGS.add(TORCH)
def parametrization_removed(fw, hooked):
    """A module's parametrization is removed again."""
    from torch.nn.utils import parametrize

    leaf = hooked(parametrized(fw, fw.scale(3)))
    return fw.backward(fw.around(parametrize.remove_parametrizations(leaf, "weight", leave_parametrized=False)), X)


@SETTINGS.add(TORCH, without=OF_THE_MODULE)
def parametrized_and_copied(fw, hooked):
    """A parametrized module is copied."""
    return fw.backward(fw.around(copy.deepcopy(hooked(parametrized(fw, fw.scale(3))))), X)


@SETTINGS.add(TORCH)
def pruned_afterwards(fw, hooked):
    """A module is pruned, with a mask of ones."""
    return fw.backward(fw.around(pruned(fw, hooked(fw.scale(3)))), X)


@SETTINGS.add(TORCH)
def pruning_removed(fw, hooked):
    """A module is pruned twice, and the pruning is then made permanent."""
    from torch.nn.utils import prune

    return fw.backward(fw.around(prune.remove(pruned(fw, hooked(pruned(fw, fw.scale(3)))), "weight")), X)


@SETTINGS.add(requires(Capability.WEIGHT_NORM), without=WEIGHT_KINDS)
def weight_norm_beforehand(fw, hooked):
    """A module's weight is computed by the weight norm's own pre-hook."""
    return without_weights(fw, fw.around(hooked(weight_normed(fw, fw.scale(3)))))


@SETTINGS.add(only_on("torch", "paddle"), without=WEIGHT_KINDS)
def weight_norm_removed(fw, hooked):
    """A module's weight norm is removed again."""
    leaf = weight_normed(fw, hooked(fw.scale(3)))
    return without_weights(fw, fw.around(fw.adapter.package.nn.utils.remove_weight_norm(leaf)))


@SETTINGS.add(TORCH, without=WEIGHT_KINDS)
def spectral_norm_removed(fw, hooked):
    """A module's spectral norm is removed again, and its weight set anew."""
    import torch

    leaf = torch.nn.utils.remove_spectral_norm(hooked(torch.nn.utils.spectral_norm(fw.scale(7))))
    fw.assign(leaf.weight, np.full(2, 3, "float32"))
    return fw.backward(fw.around(leaf), X)


# Rewritten models


@SETTINGS.add(TORCH, without=GLOBAL_KINDS)
def leaf_of_a_traced_graph(fw, hooked):
    """`torch.fx` traces a model, and keeps one module as a leaf of its graph."""
    import torch.fx

    leaf = hooked(fw.scale(3))

    class Tracer(torch.fx.Tracer):
        def is_leaf_module(self, module, name):
            return module is leaf

    net = fw.around(leaf)
    return without_weights(fw, torch.fx.GraphModule(net, Tracer().trace(net)))


@SETTINGS.add(TORCH, without=OF_THE_MODULE)
def copy_of_a_graph_module(fw, hooked):
    """A module that `torch.fx` made is copied."""
    import torch.fx

    return fw.backward(fw.around(copy.deepcopy(hooked(torch.fx.symbolic_trace(fw.scale(3))))), X)


@SETTINGS.add(TORCH, without=GRADIENT_KINDS)
def eager_module_under_a_tracer(fw, hooked):
    """A model runs while TorchScript's tracer is recording."""
    import torch

    net, outputs = fw.around(hooked(fw.scale(3))), []
    net.requires_grad_(False)

    def run(x):
        outputs.append(net(x))
        # As an observer does. On some devices it is the second reading under the tracer that fails.
        fw.numpy(outputs[0])
        fw.numpy(outputs[0])
        return outputs[0]

    torch.jit.trace(run, fw.tensor(X), check_trace=False)
    return {OUTPUT: outputs[0]}


@SETTINGS.with_changing_hooks()
@in_quick_modes
def test_hook_applies_after_a_transformation(fw, setting, kind):
    """Each kind of hook changes the right value, once, on a transformed module."""
    check_change(fw, setting, kind)


@SETTINGS.with_every_hook()
def test_observer_after_a_transformation(fw, setting, kind):
    """Each kind of hook gets the right arguments on a transformed module, and neither changes nor warns."""
    check_observer(fw, setting, kind)
