"""Hooks when modules and tensors change device or precision."""

import numpy as np

from hookmatrix_cell import hooks
from hookmatrix_cell.inputs import G, X


def test_hooks_survive_moving_a_module(fw):
    """A module that goes to the host and back to the cell's device keeps its hooks, and its weight keeps its own."""
    net, leaf = fw.model()
    fw.on_forward_pre(leaf, hooks.input_plus_one)
    fw.on_forward(leaf, hooks.output_doubled)
    fw.on_grad(leaf.weight, hooks.minus_three)

    fw.move(net, "cpu")
    fw.move(net, fw.adapter.device)
    result = fw.backward(net, X)
    fw.expect("output", result.output, 30 * (2 * X + 1))
    fw.expect("weight gradient", result.weights[1], 10 * G * (2 * X + 1) - 3)


def test_hooks_may_offload_to_the_host_and_back(fw):
    """A hook can read a value or a gradient on the host, change it there and return it to the device."""
    net, leaf = fw.model()
    fw.on_forward(leaf, lambda module, args, output: fw.tensor(fw.numpy(output) + 1))
    tapped = fw.around(fw.tap(lambda grad: fw.tensor(fw.numpy(grad) + 1)))

    fw.expect("output", fw.forward(net, X), 5 * (6 * X + 1))
    fw.expect("input gradient", fw.backward(tapped, X).input, 2 * (5 * G + 1))


def test_hooks_under_mixed_precision(fw):
    """Under automatic casting a pre-hook sees the caller's float32, and a forward hook the layer's bfloat16."""
    # Small whole numbers are exact in bfloat16.
    batch, weight = np.array([[1, 2], [3, -1]], "float32"), np.array([[2, 1], [-1, 3]], "float32")
    layer = fw.linear(weight, [0, 0])
    dtypes = []
    fw.on_forward_pre(layer, lambda module, args: dtypes.append(fw.dtype_of(args[0])) or (args[0] + 1.0,))
    fw.on_forward(layer, lambda module, args, output: dtypes.append(fw.dtype_of(output)) or output * 2.0)

    with fw.autocast():
        output = fw.forward(layer, batch)
    fw.expect("dtypes", dtypes, ["float32", "bfloat16"])
    fw.expect("output", output * fw.tensor([1, 1]), 2 * (batch + 1) @ weight)
