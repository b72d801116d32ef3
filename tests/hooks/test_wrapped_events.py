"""Optimiser and state hooks, with other optimisers and with modules that are wrapped, shared or copied."""

import copy
import pickle

import numpy as np
import pytest

from hookmatrix_cell import Hook, controls
from hookmatrix_cell.features import Feature
from hookmatrix_cell.inputs import G, X, Y
from hookmatrix_cell.marks import needs, only_on

STEP_KINDS = [Hook.GLOBAL_STEP_PRE, Hook.STEP_PRE, Hook.STEP_POST, Hook.GLOBAL_STEP_POST]
STATE_KINDS = [Hook.STATE_DICT_PRE, Hook.STATE_DICT_POST, Hook.LOAD_PRE, Hook.LOAD_POST]


def of_each(kinds):
    return pytest.mark.parametrize("kind", kinds, ids=[kind.name.lower() for kind in kinds])


def with_controls(name, table, check, summary):
    """Run once for each row of the table. `check(fw, row)`, with no hook, is that row's control."""
    parameters = []
    for key, (frameworks, row) in table.items():
        feature = Feature(name=f"{key}_{name}", summary=summary, control=lambda fw, row=row: check(fw, row))
        parameters.append(pytest.param(row, id=key, marks=[only_on(*frameworks), needs(feature)]))
    return pytest.mark.parametrize(name, parameters)


# Optimisers. Each function takes `torch.optim`, the weights, and what hooks an optimiser.


def scheduled(optim, weights, hooked):
    optimizer = hooked(optim.SGD(weights, lr=0.5))
    optimizer.scheduler = optim.lr_scheduler.StepLR(optimizer, 10)
    return optimizer


def subclassed(optim, weights, hooked):
    class Wrapping(optim.SGD):
        def step(self, closure=None):
            return super().step(closure)

    optim.SGD(weights, lr=0.5)  # a class gets its hooks when it is first used, and the result must not depend on that
    return hooked(Wrapping(weights, lr=0.5))


def reloaded(optim, weights, hooked):
    optimizer = hooked(optim.SGD(weights, lr=7))
    optimizer.load_state_dict(optim.SGD(weights, lr=0.5).state_dict())
    return optimizer


def with_a_new_group(optim, weights, hooked):
    optimizer = hooked(optim.SGD([weights[0].detach().clone().requires_grad_()], lr=0.5))
    optimizer.add_param_group({"params": weights})
    return optimizer


def plain(name, **options):
    return lambda optim, weights, hooked: hooked(getattr(optim, name)(weights, lr=0.5, **options))


TORCH = ("torch",)
OPTIMIZERS = {
    "foreach": (TORCH, plain("SGD", foreach=True)),
    "fused": (TORCH, plain("AdamW", fused=True)),
    "adam": (TORCH, plain("Adam")),
    "adamw": (TORCH, plain("AdamW")),
    "lbfgs": (TORCH, plain("LBFGS", max_iter=3)),
    "scheduled": (TORCH, scheduled),
    "subclassed": (TORCH, subclassed),
    "reloaded": (TORCH, reloaded),
    "regrouped": (TORCH, with_a_new_group),
}


def take_a_step(fw, optimizer, leaf):
    def closure():
        optimizer.zero_grad()
        loss = (leaf(fw.tensor(X)) * fw.tensor(G)).sum()
        loss.backward()
        return loss

    optimizer.step(closure)


def has_descended(fw, leaf):
    return bool(np.all(fw.numpy(leaf.weight) < 3))


def check_step(fw, make):
    leaf = fw.scale(3)
    take_a_step(fw, make(fw.adapter.package.optim, [leaf.weight], lambda optimizer: optimizer), leaf)
    fw.expect("descended", has_descended(fw, leaf), True)


@of_each(STEP_KINDS)
@with_controls("optimizer", OPTIMIZERS, check_step, "The optimiser takes a step down the gradient.")
def test_step_hook_fires_once_with_any_optimiser(fw, optimizer, kind):
    """A step hook fires once in a step, with its optimiser and on its own side of the update."""
    leaf, calls = fw.scale(3), []

    def hooked(made):
        def hook(owner, args, kwargs):
            calls.append([owner is made, has_descended(fw, leaf)])

        fw.register(kind, None if kind.name.startswith("GLOBAL") else made, hook)
        return made

    take_a_step(fw, optimizer(fw.adapter.package.optim, [leaf.weight], hooked), leaf)
    fw.expect("calls", calls, [[True, kind.name.endswith("POST")]])


@only_on("torch")
@needs(controls.optimizers)
@pytest.mark.parametrize(
    "duplicate",
    [
        pytest.param(copy.deepcopy, id="copy", marks=needs(controls.copying)),
        pytest.param(lambda x: pickle.loads(pickle.dumps(x)), id="pickle", marks=needs(controls.pickling)),
    ],
)
def test_copy_of_an_optimiser_can_be_hooked(fw, duplicate):
    """A copy takes step hooks of its own, which leave the original alone."""
    original, calls = fw.sgd(fw.scale(3), 0.5), []
    other = duplicate(original)
    fw.register(Hook.STEP_POST, other, lambda owner, args, kwargs: calls.append(owner is other))

    original.step()
    other.step()
    fw.expect("calls", calls, [True])


@only_on("torch")
def test_optimiser_step_inside_a_post_accumulate_hook(fw):
    """Each weight can take its step as soon as its gradient is stored, and the step's own hooks fire."""
    net, steps = fw.model()[0], []
    for weight in net.parameters():
        optimizer = fw.adapter.sgd([weight], 0.01)
        fw.register(Hook.STEP_POST, optimizer, lambda *args: steps.append(1))
        fw.register(Hook.POST_ACCUMULATE, weight, lambda weight, optimizer=optimizer: optimizer.step())

    fw.accumulate(net, X)
    fw.expect("weights", list(net.parameters()), [2 - 0.15 * G * X, 3 - 0.1 * G * X, 5 - 0.06 * G * X])
    fw.expect("steps", len(steps), 3)


# Modules. Each function takes a hooked module, and gives the model whose state is saved and loaded.


def compiled(fw, leaf):
    return fw.adapter.package.compile(leaf, backend="eager")


def parametrized(fw, leaf):
    torch = fw.adapter.package
    return torch.nn.utils.parametrize.register_parametrization(leaf, "weight", torch.nn.Identity())


def checkpoint_wrapped(fw, leaf):
    from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

    return fw.sequential(checkpoint_wrapper(leaf))


def tied(fw, leaf):
    other = fw.scale(7)
    other.weight = leaf.weight
    return fw.chain(leaf, other)


def frozen(fw, leaf):
    fw.freeze_parameter(leaf.weight)
    return fw.around(leaf)


WITH_STATE_HOOKS = ("torch", "mindspore")
HOLDERS = {
    "container": (WITH_STATE_HOOKS, lambda fw, leaf: fw.sequential(fw.scale(2), fw.sequential(leaf))),
    "tied": (WITH_STATE_HOOKS, tied),
    "frozen": (WITH_STATE_HOOKS, frozen),
    "copied": (WITH_STATE_HOOKS, lambda fw, leaf: copy.deepcopy(fw.around(leaf))),
    "compiled": (TORCH, compiled),
    "parametrized": (TORCH, parametrized),
    "checkpointed": (TORCH, checkpoint_wrapped),
}


def check_round_trip(fw, hold):
    """A model loads the state of another like it, and then holds that model's weight."""
    net, other = hold(fw, fw.scale(3)), hold(fw, fw.scale(7))
    fw.load_state_dict(net, fw.state_dict(other))
    fw.expect("loaded", any((fw.numpy(weight) == 7).all() for weight in fw.adapter.parameters(net)), True)


@of_each(STATE_KINDS)
@with_controls("holder", HOLDERS, check_round_trip, "A model that holds a module in this way loads another's state.")
def test_state_hook_fires_once_in_any_holder(fw, holder, kind):
    """A state hook fires once, and receives the module that the model really holds."""
    leaf, modules = fw.scale(3), []
    fw.register(kind, leaf, lambda module, *args: modules.append(module))
    net = holder(fw, leaf)

    state = fw.state_dict(net)
    if kind in {Hook.LOAD_PRE, Hook.LOAD_POST}:
        fw.load_state_dict(net, state)
    weights = fw.adapter.parameters(net)
    held = [any(fw.adapter.parameters(module)[0] is weight for weight in weights) for module in modules]
    fw.expect("modules that the model holds", held, [True])


@only_on("torch")
@pytest.mark.parametrize("option", [{"assign": True}, {"strict": False}], ids=["assign", "not_strict"])
def test_load_hooks_apply_with_any_option(fw, option):
    """A load pre-hook's edit counts, and the post-hook sees it, whether the state is copied or assigned."""
    leaf = fw.scale(3)
    spy, calls = fw.spy()
    fw.register(Hook.LOAD_PRE, leaf, lambda module, state, *rest: state.update(weight=state["weight"] + 1.0))
    fw.register(Hook.LOAD_POST, leaf, lambda module, keys: spy(module.weight))

    leaf.load_state_dict({"weight": fw.tensor(Y)}, **option)
    fw.expect("calls", calls, [(Y + 1,)])


@only_on("torch")
def test_state_hooks_receive_every_argument(fw):
    """The pre-hook gets `keep_vars`, the post-hook the metadata, and the load pre-hook the lists that it may fill."""
    leaf = fw.scale(3)
    spy, calls = fw.spy(leaf=leaf)
    for kind in STATE_KINDS[:3]:
        fw.register(kind, leaf, spy)

    leaf.load_state_dict(leaf.state_dict(keep_vars=True))
    state, metadata, empty = {"weight": [3, 3]}, {"version": 1}, {"list": []}
    of_load = ("leaf", state, "", metadata, True, empty, empty, empty)
    fw.expect("calls", calls, [("leaf", "", True), ("leaf", state, "", metadata), of_load])
