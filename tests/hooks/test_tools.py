"""What real tools do with hooks, from end to end."""

import numpy as np

from hookmatrix_cell.inputs import G, X, Y
from hookmatrix_cell.marks import in_python_modes, not_in_sot

BATCH = np.stack([X, Y])
W1, B1 = np.array([[0.3, -1.2], [-0.8, 0.4]], "float32"), np.array([0.1, -0.2], "float32")
W2, B2 = np.array([[1.4, 0.6], [-0.7, 0.9]], "float32"), np.array([0.5, 0.3], "float32")
HIDDEN = BATCH @ W1 + B1
ACTIVE = np.maximum(HIDDEN, 0)
OUTPUT = ACTIVE @ W2 + B2


def perceptron(fw):
    layers = fw.linear(W1, B1), fw.relu(), fw.linear(W2, B2)
    return fw.chain(*layers), layers


@in_python_modes
@not_in_sot
def test_capturing_activations(fw):
    """One function on every layer collects tensors that a later call, made after removal, does not disturb."""
    net, layers = perceptron(fw)
    captured = []
    handles = [fw.on_forward(layer, lambda module, args, output: captured.append(output)) for layer in layers]

    fw.forward(net, BATCH)
    for handle in handles:
        handle.remove()
    fw.forward(net, 2 * BATCH)
    fw.expect("activations", captured, [HIDDEN, ACTIVE, OUTPUT])


def test_patching_an_activation(fw):
    """An activation from one input, put into a run on another, gives the first output and cuts the gradient."""
    net, (_, relu, _) = perceptron(fw)
    stored = []

    def store_then_patch(module, args, output):
        stored.append(fw.numpy(output))
        return output * 0.0 + fw.tensor(stored[0])

    fw.on_forward(relu, store_then_patch)

    fw.forward(net, BATCH)
    result = fw.backward(net, -BATCH)
    fw.expect("output", result.output, OUTPUT)
    fw.expect("input gradient", result.input, np.zeros((2, 2)))


def test_grad_cam(fw):
    """A forward hook keeps a layer's activation and hooks its gradient; together they give the class map."""
    net, (_, relu, _) = perceptron(fw)
    kept = {}

    def keep(module, args, output):
        kept["activation"] = fw.numpy(output)
        fw.on_grad(output, lambda grad: kept.update(gradient=fw.numpy(grad)))

    fw.on_forward(relu, keep)

    fw.backward(net, BATCH, seed=[1, 0])
    fw.expect("map", kept["activation"] @ kept["gradient"].mean(axis=0), ACTIVE @ W2[:, 0])


def test_guided_backpropagation(fw):
    """A backward hook on ReLU lets only positive gradients through."""
    net, (_, relu, _) = perceptron(fw)
    fw.on_backward(relu, lambda module, grad_input, grad_output: (fw.tensor(fw.numpy(grad_input[0]).clip(0)),))

    fw.expect("input gradient", fw.backward(net, BATCH).input, ((G @ W2.T) * (HIDDEN > 0)).clip(0) @ W1.T)


def test_per_sample_gradients(fw):
    """Inputs from a forward hook and output gradients from a backward hook give each sample's weight gradient."""
    net, (first, _, _) = perceptron(fw)
    inputs, gradients = [], []
    fw.on_forward(first, lambda module, args, output: inputs.append(fw.numpy(args[0])))
    fw.on_backward(first, lambda module, grad_input, grad_output: gradients.append(fw.numpy(grad_output[0])))

    fw.backward(net, BATCH)
    per_sample = np.einsum("cni,cno->cnio", np.array(inputs).reshape(-1, 2, 2), np.array(gradients).reshape(-1, 2, 2))
    fw.expect("gradients", per_sample, [[np.outer(x, (W2 @ G) * (h > 0)) for x, h in zip(BATCH, HIDDEN, strict=True)]])


@in_python_modes
def test_clipping_during_training(fw):
    """A hook on a weight clips its gradient in each of three optimiser steps."""
    leaf = fw.scale(3)
    fw.on_grad(leaf.weight, lambda grad: fw.tensor(fw.numpy(grad).clip(-1, 1)))
    optimizer = fw.sgd(leaf, 0.5)

    for x in (X, Y, X):
        fw.train_step(optimizer, leaf, x)
    fw.expect("weight", leaf.weight, 3 - 0.5 * sum((G * x).clip(-1, 1) for x in (X, Y, X)))


@in_python_modes
@not_in_sot
def test_gradient_reversal_during_training(fw):
    """A tensor hook that turns the gradient round makes the layer before it climb while the one after it descends."""
    first, last = fw.scale(2), fw.scale(5)
    net = fw.chain(first, fw.tap(lambda grad: grad * -1.0), last)
    optimizer = fw.sgd(net, 0.5)

    before, after = 2, 5
    for x in (X, Y):
        fw.train_step(optimizer, net, x)
        before, after = before + 0.5 * G * x * after, after - 0.5 * G * x * before
    fw.expect("weights", [first.weight, last.weight], [before, after])


def test_swapping_weights_around_a_layer(fw):
    """A pre-hook loads a layer's weight just in time and a forward hook takes it away again."""
    net, leaf = fw.model()
    fw.on_forward_pre(leaf, lambda module, args: fw.assign(module.weight, Y))
    fw.on_forward(leaf, lambda module, args, output: fw.assign(module.weight, [0, 0]))

    with fw.no_grad():
        fw.expect("outputs", [fw.forward(net, X), fw.forward(net, G)], [10 * Y * X, 10 * Y * G])
    fw.expect("weight", leaf.weight, [0, 0])
