"""The hooks that Paddle's `summary`, `flops` and quantisation observers register."""

import re

import numpy as np
import pytest
from library_support import IMAGES, ROWS, drawn, expect_close

from hookmatrix_cell import control, hooks
from hookmatrix_cell.marks import needs, only_on

pytestmark = only_on("paddle")


def convolutional_net(fw):
    from paddle import nn

    model = nn.Sequential(nn.Conv2D(1, 3, 3), nn.BatchNorm2D(3), nn.ReLU(), nn.Flatten(), nn.Linear(12, 2))
    for seed, weight in enumerate([*model[0].parameters(), *model[4].parameters()]):
        fw.assign(weight, drawn(*weight.shape, seed=seed))
    model.eval()
    return model


@control
def paddle_convolutional_nets(fw):
    """A convolutional net gives the right output."""
    model = convolutional_net(fw)
    kernel, bias, matrix, shift = map(fw.numpy, [*model[0].parameters(), *model[4].parameters()])
    windows = np.lib.stride_tricks.sliding_window_view(IMAGES[:, 0], (3, 3), axis=(1, 2))
    features = np.einsum("nyxij,cij->ncyx", windows, kernel[:, 0]) + bias[:, None, None]
    expect_close(fw, "output", fw.forward(model, IMAGES), features.clip(0).reshape(3, 12) @ matrix + shift)


@control
def largest_magnitudes(fw):
    """`paddle.max` of `paddle.abs` is right."""
    fw.expect("largest", float(fw.tensor(ROWS).abs().max()), float(abs(ROWS).max()))


@control
def tensors_as_integers(fw):
    """`int` takes a tensor of shape [1]."""
    import paddle

    fw.expect("integer", int(paddle.zeros([1], dtype="int64") + fw.tensor(ROWS).numel()), 12)


@control
def fusion(fw):
    """Fusing a convolution with its normalisation changes no output."""
    from paddle.quantization.imperative.fuse_utils import fuse_layers

    model, images = convolutional_net(fw), fw.tensor(IMAGES)
    expect_close(fw, "output", fuse_layers(model, [["0", "1"]])(images), model(images))


def observed(model, quantizer, **options):
    """A copy of the model with the hooks of post-training quantisation."""
    from paddle.quantization import AbsmaxQuantizer, ImperativePTQ, PTQConfig

    return ImperativePTQ(PTQConfig(quantizer, AbsmaxQuantizer())).quantize(model, **options)


def largest(fw, *tensors):
    return [max(abs(fw.numpy(tensor)).max() for tensor in tensors)]


@needs(paddle_convolutional_nets)
def test_paddle_summary_lists_each_layer(fw, capsys):
    """The forward hooks of `summary` record each layer's shapes and weights, in the order of the calls."""
    import paddle

    model, x = convolutional_net(fw), fw.tensor(IMAGES)
    shapes = []
    for layer in model:
        x = layer(x)
        shapes.append([type(layer).__name__, str(list(x.shape))])

    totals = paddle.summary(model, input=fw.tensor(IMAGES))
    fw.expect("rows", re.findall(r"(\w+)-\d+ +\[\[.*\]\] +(\[.*\])", capsys.readouterr().out), shapes)
    fw.expect("weights", totals["total_params"], sum(int(np.prod(weight.shape)) for weight in model.parameters()))


def test_paddle_summary_reads_nested_outputs(fw, capsys):
    """The hook of `summary` receives an LSTM's output with its nested states."""
    import paddle

    model, x = paddle.nn.Sequential(paddle.nn.LSTM(4, 2)), fw.tensor(ROWS[None])
    output, states = model(x)
    shapes = [list(output.shape), [list(state.shape) for state in states]]

    paddle.summary(model, input=x)
    fw.expect("row", re.findall(r"LSTM-\d+ +\[\[1, 3, 4\]\] +(\[.*\])", capsys.readouterr().out), [str(shapes)])


@needs(paddle_convolutional_nets, tensors_as_integers)
def test_paddle_flops_counts_each_call(fw):
    """The hooks of `flops` add up every call of a layer, and are gone afterwards."""
    import paddle

    shared = paddle.nn.Linear(2, 2)
    model = paddle.nn.Sequential(convolutional_net(fw), shared, shared)
    model(paddle.randn([1, 1, 4, 4]))
    expected = 12 * (9 + 1) + 12 * 2 + 2 * 12 + 2 * (2 * 2)  # convolution, normalisation, and three linear calls

    fw.expect("counts", [paddle.flops(model, [1, 1, 4, 4]), paddle.flops(model, [1, 1, 4, 4])], [expected, expected])


@needs(tensors_as_integers)
def test_paddle_flops_counts_after_a_failed_call(fw):
    """A call of `flops` with a wrong input size leaves no hook that the next call would count too."""
    import paddle

    model = paddle.nn.Sequential(paddle.nn.Linear(4, 2))
    model(paddle.randn([1, 4]))

    fw.expect_error("wrong size", lambda: paddle.flops(model, [1, 5]), ValueError)
    fw.expect("count", paddle.flops(model, [1, 4]), 4 * 2)


@needs(paddle_convolutional_nets, largest_magnitudes)
def test_paddle_observers_keep_the_largest_activation(fw):
    """The forward hooks of post-training quantisation see each batch's inputs and outputs."""
    from paddle.quantization import AbsmaxQuantizer

    model, batches = convolutional_net(fw), [IMAGES, 3 * IMAGES, 2 * IMAGES]
    outputs = [model(fw.tensor(batch)) for batch in batches]
    features = [model[0](fw.tensor(batch)) for batch in batches]

    model = observed(model, AbsmaxQuantizer())
    expect_close(fw, "outputs", [fw.forward(model, batch) for batch in batches], outputs)
    first, last = model[0]._quant_config, model[4]._quant_config
    expect_close(fw, "first input", first.in_act_quantizer.abs_max_vals, [abs(3 * IMAGES).max()])
    expect_close(fw, "first output", first.out_act_quantizer.abs_max_vals, largest(fw, *features))
    expect_close(fw, "last output", last.out_act_quantizer.abs_max_vals, largest(fw, *outputs))


@needs(paddle_convolutional_nets, largest_magnitudes)
def test_paddle_observers_go_before_a_users_hook(fw):
    """A histogram's hook is moved to the front, so it sees a layer's output before an older hook changes that."""
    from paddle.quantization import HistQuantizer

    model, images = convolutional_net(fw), fw.tensor(IMAGES)
    output = fw.numpy(model(images))
    counts, _ = np.histogram(abs(output), bins=4, range=(0, abs(output).max()))

    fw.on_forward(model[4], hooks.output_doubled)
    model = observed(model, HistQuantizer(bins=4))
    expect_close(fw, "output", model(images), 2 * output)
    histogram = model[4]._quant_config.out_act_quantizer
    expect_close(fw, "range", histogram.abs_max_vals, [abs(output).max()])
    fw.expect("counts", histogram.hists, [counts])


@pytest.mark.parametrize("kind", ["forward_pre", "forward"])
@needs(paddle_convolutional_nets, largest_magnitudes, fusion)
def test_paddle_fusion_keeps_a_hook(fw, kind):
    """When quantisation fuses a convolution and its normalisation, a hook around them moves to the new layer."""
    from paddle.quantization import AbsmaxQuantizer

    model, images = convolutional_net(fw), fw.tensor(IMAGES)
    if kind == "forward_pre":
        expected = model(images + 1)
        fw.on_forward_pre(model[0], hooks.input_plus_one)
    else:
        expected = model[2:](model[:2](images) * 2)
        fw.on_forward(model[1], hooks.output_doubled)

    model = observed(model, AbsmaxQuantizer(), fuse=True, fuse_list=[["0", "1"]])
    expect_close(fw, "output", model(images), expected)
