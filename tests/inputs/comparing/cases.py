"""Comparisons that any framework can run. Many are meant to be red: the tests that run them say how."""

import dataclasses

import numpy as np
import pytest

from hookmatrix_cell import Capability, hooks
from hookmatrix_cell.inputs import X
from hookmatrix_cell.marks import compiled_too, in_every_mode, on_two_ranks, requires


def hook_two(fw, net):
    fw.on_forward(net.first.second, hooks.output_plus_one)
    fw.on_forward_pre(net.second, hooks.input_doubled)


@in_every_mode
def test_changing(fw):
    fw.expect_same_as_eager(lambda: fw.model()[0], lambda net: hook_two(fw, net), X)


@in_every_mode
def test_observer_beside_a_change(fw):
    def add_hooks(net):
        seen = []

        def keep(module, args, output):
            seen.append(output * 1.0)

        fw.on_forward(net.first.second, hooks.output_plus_one)
        fw.on_forward(net.second, keep)
        return seen

    fw.expect_same_as_eager(lambda: fw.model()[0], add_hooks, X)


@compiled_too
def test_dead_beside_live(fw):
    def build():
        net, _ = fw.model()
        net.spare = fw.scale(7)
        return net

    def add_hooks(net):
        fw.on_forward(net.second, hooks.output_plus_one)
        fw.on_forward(net.spare, hooks.output_doubled)

    fw.expect_same_as_eager(build, add_hooks, X)


@in_every_mode
def test_hook_without_effect(fw):
    def add_hooks(net):
        fw.on_forward(net.first.second, hooks.output_plus_one)
        fw.on_forward(net.second, unchanged)

    fw.expect_same_as_eager(lambda: fw.model()[0], add_hooks, X)


def unchanged(module, args, output):
    return output


@in_every_mode
def test_steps(fw):
    def add_hooks(net):
        handle = fw.on_forward(net.second, hooks.output_plus_one)
        yield
        fw.on_forward(net.first.second, hooks.output_doubled)
        yield
        handle.remove()
        yield

    fw.expect_same_as_eager(lambda: fw.model()[0], add_hooks, X)


@in_every_mode
def test_weight_hook(fw):
    def add_hooks(net):
        fw.on_forward(net.first.second, hooks.output_plus_one)
        fw.on_grad(net.second.weight, hooks.doubled)

    fw.expect_same_as_eager(lambda: fw.model()[0], add_hooks, X)


@dataclasses.dataclass
class Result:
    value: object
    parts: dict


def keyword_model(fw, pack):
    def forward(self, x, ids, factor):
        value = self.leaf(x * factor)
        return pack(value, {"picked": value[ids] * 2.0, "ids": ids})

    net = type("Net", (fw.adapter.module_type,), {fw.adapter.forward_method: forward})()
    net.leaf = fw.scale(3)
    return net


def hook_leaf(fw, net):
    fw.on_forward(net.leaf, hooks.output_doubled)


KEYWORDS = {"ids": np.array([1, 1, 0]), "factor": X}


def as_tuple(value, parts):
    return value, parts


@in_every_mode
def test_nested_output(fw):
    fw.expect_same_as_eager(lambda: keyword_model(fw, as_tuple), lambda net: hook_leaf(fw, net), X, keywords=KEYWORDS)


def value_alone(value, parts):
    return value + parts["picked"].sum()


def squares(output):
    return (output * output).sum()


@in_every_mode
def test_keywords_and_loss(fw):
    def build():
        return keyword_model(fw, value_alone)

    fw.expect_same_as_eager(build, lambda net: hook_leaf(fw, net), X, keywords=KEYWORDS, loss=squares)


@compiled_too
def test_dataclass_and_loss(fw):
    fw.expect_same_as_eager(
        lambda: keyword_model(fw, Result),
        lambda net: hook_leaf(fw, net),
        X,
        keywords=KEYWORDS,
        loss=lambda result: (result.parts["picked"] * result.parts["picked"]).sum(),
    )


@compiled_too
def test_bfloat16(fw):
    x = fw.adapter.as_bfloat16(fw.tensor(X))
    fw.expect_same_as_eager(lambda: fw.model()[0], lambda net: hook_two(fw, net), x)


def linear_model(fw):
    weight = np.array([[0.3, 0.7], [-1.1, 0.9]])
    return fw.chain(fw.linear(weight.tolist(), X), fw.scale(3), fw.linear(weight.T.tolist(), X))


@pytest.mark.parametrize("under", ["recomputation", "autocast", "copying", "saving", "ddp"])
def test_under(fw, under):
    def add_hooks(net):
        fw.on_forward(net.first.second, hooks.output_plus_one)
        fw.on_forward(net.second, hooks.output_doubled)

    fw.expect_same_as_eager(lambda: linear_model(fw), add_hooks, X[None], under=under)


@on_two_ranks
@requires(Capability.RANKS)
@pytest.mark.parametrize("under", ["ddp", "fsdp"])
def test_on_ranks(fw, under):
    def add_hooks(net):
        hook_two(fw, net)
        fw.on_grad(net.second.weight, hooks.doubled)

    fw.expect_same_as_eager(lambda: linear_model(fw), add_hooks, X[None], under=under)
