"""A loss that is taken from inside a model, as an auxiliary loss is, and not only from what the model returns."""

import numpy as np
import pytest
from test_distributed import DATA_PARALLEL, mean_weight_gradient, own_input, replicated, run_sharded, sharded, sharding

from hookmatrix_cell.crossing import Settings, check_change, check_observer
from hookmatrix_cell.crossing.kinds import WEIGHT_KINDS
from hookmatrix_cell.crossing.reference import INPUT_GRADIENT, WEIGHT_GRADIENTS
from hookmatrix_cell.inputs import G, X
from hookmatrix_cell.marks import needs, needs_no_hook, on_two_ranks, only_on

SETTINGS = Settings()
TORCH = only_on("torch")


def keeping(fw, kept):
    """A module that passes its input on, and keeps it for the loss."""

    def keep(x):
        kept.append(x)
        return x * 1.0

    return fw.function(keep)


def model_that_keeps(fw, leaf):
    """The usual model, and the list in which it keeps its result one step before it returns it."""
    kept = []
    return fw.chain(fw.around(leaf), keeping(fw, kept)), kept


def mixed(fw, net, kept, share=0.75):
    """A module whose result takes this share from the kept value, and the rest from what the model returns."""

    def mix(net, x):
        output = net(x)
        if share == 1:
            return kept.pop()
        return output * (1 - share) + kept.pop() * share

    return fw.parent(mix, net)


@SETTINGS.add()
def inner_loss(fw, hooked):
    """A part of the loss comes from a value that the model keeps."""
    return fw.backward(mixed(fw, *model_that_keeps(fw, hooked(fw.scale(3)))), X)


@SETTINGS.add(only_on("torch", "paddle"), **DATA_PARALLEL)
def inner_loss_of_a_replica(fw, hooked):
    """A part of the loss comes from a value that each of two replicas keeps."""
    net, kept = model_that_keeps(fw, hooked(fw.scale(3)))
    return fw.backward(mixed(fw, replicated(fw, net), kept), own_input(fw))


@SETTINGS.add(TORCH, without=WEIGHT_KINDS, **DATA_PARALLEL)
def inner_loss_of_a_sharded_model(fw, hooked):
    """A part of the loss comes from a value that a sharded model keeps."""
    leaf = hooked(fw.scale(3))
    net, kept = model_that_keeps(fw, leaf)
    return run_sharded(fw, mixed(fw, sharded(fw, leaf, net), kept))


@SETTINGS.with_changing_hooks()
def test_hook_applies_with_an_inner_loss(fw, setting, kind):
    """Each kind of hook changes the right value, once, when a part of the loss comes from inside the model."""
    check_change(fw, setting, kind)


@SETTINGS.with_every_hook()
def test_observer_with_an_inner_loss(fw, setting, kind):
    """Each kind of hook fires once, with the gradient of both parts of the loss, and neither changes nor warns."""
    check_observer(fw, setting, kind)


@TORCH
@on_two_ranks
@needs(sharding)
@pytest.mark.parametrize("share", [0.75, 1], ids=["part", "whole"])
def test_loss_from_a_forward_hook_reaches_sharded_weights(fw, share):
    """What a forward hook captures from a sharded module can give a part of the loss, or the whole of it."""
    kept, block = [], fw.chain(fw.scale(3), fw.scale(5))
    net = sharded(fw, block, fw.chain(fw.scale(2), block, fw.function(lambda x: x * 1.0)))
    fw.on_forward(block, lambda module, args, output: kept.append(output))

    results = run_sharded(fw, mixed(fw, net, kept, share))
    fw.expect("input gradient", results[INPUT_GRADIENT], 30 * G)
    fw.expect("weight gradients", results[WEIGHT_GRADIENTS], [mean_weight_gradient(factor) for factor in (15, 10, 6)])


def linear(fw, factor):
    """If its weight was not gathered, a linear layer raises. A plain product would read freed memory."""
    return fw.linear(factor * np.eye(2, dtype="float32"), [0, 0])


@TORCH
@on_two_ranks
@needs_no_hook
@needs(sharding)
@pytest.mark.parametrize("share", [0.75, 1], ids=["part", "whole"])
def test_shardings_own_hooks_fire_for_a_loss_from_inside_a_module(fw, share):
    """A sharded module has its weight in the backward pass, also if the loss comes from a value that it keeps."""
    kept = []
    block = fw.chain(linear(fw, 3), keeping(fw, kept))
    net = sharded(fw, block, fw.chain(fw.scale(2), block))

    fw.expect("input gradient", fw.backward(mixed(fw, net, kept, share), X).input, 6 * G)


@TORCH
@on_two_ranks
@needs_no_hook
@needs(sharding)
@pytest.mark.parametrize("grouped", [False, True], ids=["alone", "in_a_group"])
def test_shardings_own_hooks_fire_for_a_head_that_an_inner_loss_uses_too(fw, grouped):
    """A sharded head has its weight when another module calls it for an auxiliary loss, and again for the output."""
    kept, first, head = [], linear(fw, 2), linear(fw, 5)

    def with_auxiliary_output(child, x):
        features = child(x)
        kept.append(head(features))
        return features

    middle = fw.parent(with_auxiliary_output, linear(fw, 3))
    net = fw.chain(first, middle, head)
    units = [[first, middle, head]] if grouped else [first, middle, head]

    fw.expect("input gradient", fw.backward(mixed(fw, sharded(fw, *units, net), kept), X).input, 30 * G)
