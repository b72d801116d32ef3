"""Comparisons in torch's own API. Many are meant to be red: the test that runs them says how."""

import numpy as np
import pytest
import torch
from torch import nn

from hookmatrix_cell import hooks
from hookmatrix_cell.marks import in_quick_modes

BATCH = np.linspace(-3, 3, 32, dtype="float32").reshape(4, 8)


def build(middle=nn.GELU):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 8), middle(), nn.Linear(8, 8))


def shift_first(model):
    return model[0].register_forward_hook(hooks.output_plus_one)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(8, 2)

    def forward(self, x):
        return self.attention(x, x, x)[0]


def test_out_proj(fw):
    def add_hooks(model):
        shift_first(model)
        model[1].attention.out_proj.register_forward_hook(hooks.output_doubled)

    fw.expect_same_as_eager(lambda: build(Attention), add_hooks, BATCH)


def test_hooks_that_build_registers(fw):
    def build_pruned():
        from torch.nn.utils import prune

        model = build()
        prune.l1_unstructured(model[0], "weight", 0.5)
        return model

    fw.expect_same_as_eager(build_pruned, None, BATCH, under="recomputation")


def test_global_hook_is_removed(fw):
    fw.expect_same_as_eager(
        build, lambda _: nn.modules.module.register_module_forward_hook(hooks.output_doubled), BATCH
    )
    fw.expect("left", len(nn.modules.module._global_forward_hooks), 0)


def test_hook_that_is_gone_before_the_first_step(fw):
    def add_hooks(model):
        model[2].register_forward_hook(hooks.output_doubled).remove()
        shift_first(model)

    fw.expect_same_as_eager(build, add_hooks, BATCH)


def test_dropout(fw):
    def reseeded(model):
        torch.manual_seed(1)

    fw.expect_same_as_eager(lambda: build(nn.Dropout), shift_first, BATCH, under=reseeded)


def test_dropout_in_a_later_step(fw):
    def add_hooks(model):
        shift_first(model)
        yield
        model.train()
        yield

    def reseeded(model):
        torch.manual_seed(1)

    fw.expect_same_as_eager(lambda: build(nn.Dropout).eval(), add_hooks, BATCH, under=reseeded)


def test_no_seed(fw):
    fw.expect_same_as_eager(lambda: nn.Sequential(nn.Linear(8, 8)), shift_first, BATCH)


def test_recomputation_repeats_an_observer(fw):
    def add_hooks(model):
        seen = []
        model[0].register_forward_hook(lambda module, args, output: seen.append(output.detach()))
        model[1].register_forward_hook(hooks.output_doubled)
        return seen

    fw.expect_same_as_eager(build, add_hooks, BATCH, under="recomputation")


@pytest.mark.parametrize("under", ["copying", "saving"])
def test_copy_drops_a_weight_hook(fw, under):
    def add_hooks(model):
        shift_first(model)
        model[2].weight.register_hook(hooks.doubled)

    fw.expect_same_as_eager(build, add_hooks, BATCH, under=under)


def test_autocast_changes_a_hook(fw):
    def float32_only(module, args, output):
        return output * 3 if output.dtype == torch.float32 else None

    def add_hooks(model):
        shift_first(model)
        model[2].register_forward_hook(float32_only)

    fw.expect_same_as_eager(build, add_hooks, BATCH, under="autocast")


def test_replaced_forward(fw):
    def add_hooks(model):
        model[1].forward = torch.relu

    def restored(model):
        vars(model[1]).pop("forward", None)

    fw.expect_same_as_eager(build, add_hooks, BATCH, under=restored)


def test_two_lost_among_many(fw):
    def add_hooks(model):
        for layer in model:
            layer.register_forward_pre_hook(hooks.input_plus_one)
            layer.register_forward_hook(hooks.output_doubled)

    def losing(model):
        model[0]._forward_pre_hooks.clear()
        model[2]._forward_hooks.clear()

    fw.expect_same_as_eager(build, add_hooks, BATCH, under=losing)


@in_quick_modes
def test_workaround_for_a_late_hook(fw):
    def add_hooks(model):
        yield
        shift_first(model)
        yield

    with torch._dynamo.config.patch(skip_nnmodule_hook_guards=False):
        fw.expect_same_as_eager(build, add_hooks, BATCH)


@in_quick_modes
def test_model_that_is_never_compiled(fw):
    def build_disabled():
        model = build()
        model.forward = torch.compiler.disable(model.forward)
        return model

    fw.expect_same_as_eager(build_disabled, shift_first, BATCH)
