"""The hooks that Captum registers."""

import warnings

import numpy as np
from library_operators import basic_operators, indexing_operators, signs_and_steps, unique_values
from library_support import (
    IMAGES,
    ROWS,
    TOKENS,
    convolutional_net,
    convolutional_nets,
    drawn,
    expect_close,
    gradients,
    library,
    llama,
    llama_training,
    perceptron,
    perceptrons,
)

from hookmatrix_cell.marks import in_quick_modes, needs, only_on

pytestmark = [only_on("torch"), needs(basic_operators)]
TARGET = 1


def perceptron_in_numpy(fw, model, rows):
    """The first layer's weight and output, and the last layer's weights for the target."""
    first, bias, last, _ = (fw.numpy(weight) for weight in model.parameters())
    return first, rows @ first.T + bias, last[TARGET]


@needs(convolutional_nets)
def test_captum_keeps_an_activation_that_is_then_overwritten(fw):
    """LayerActivation's hooks copy a convolution's output and a ReLU's input before the ReLU changes it in place."""
    attr = library(fw, "captum.attr")
    model, images = convolutional_net(fw.device, inplace=True), fw.tensor(IMAGES[:1])
    model(images)
    expected = model[0](images)

    output = attr.LayerActivation(model, model[0]).attribute(images)
    expect_close(fw, "convolution's output", output, expected)
    relu_input = attr.LayerActivation(model, model[1]).attribute(images, attribute_to_layer_input=True)
    expect_close(fw, "ReLU's input", relu_input, expected)


@in_quick_modes
@needs(convolutional_nets)
def test_captum_grad_cam(fw):
    """LayerGradCam differentiates the output with respect to an activation that its forward hook took."""
    attr = library(fw, "captum.attr")
    model, images = convolutional_net(fw.device), fw.tensor(IMAGES)
    activation = model[0](images).detach().requires_grad_()
    (gradient,) = gradients(model[1:](activation)[:, TARGET].sum(), [activation])
    expected = (gradient.mean((2, 3), keepdim=True) * activation).sum(1, keepdim=True)

    with fw.program(model, IMAGES) as call:
        heat_map = attr.LayerGradCam(call, model[0]).attribute(images, target=TARGET)
    expect_close(fw, "map", heat_map, expected)


@in_quick_modes
@needs(perceptrons)
def test_captum_guides_gradients_in_a_model_that_has_run(fw):
    """GuidedBackprop's tensor hooks let only positive gradients through a ReLU, and are gone afterwards."""
    attr = library(fw, "captum.attr")
    model = perceptron(fw.device)
    first, hidden, last = perceptron_in_numpy(fw, model, ROWS)
    gradient = (hidden > 0) * last
    fw.backward(model, ROWS)

    warnings.filterwarnings("ignore", "Setting backward hooks")  # Captum always says so, whether or not they fire
    with fw.program(model, ROWS) as call:
        guided = attr.GuidedBackprop(call).attribute(fw.variable(ROWS), target=TARGET)
    expect_close(fw, "guided gradient", guided, gradient.clip(0) @ first)
    expect_close(fw, "gradient afterwards", fw.backward(model, ROWS, seed=[0, 1]).input, gradient @ first)


@needs(perceptrons, indexing_operators)
def test_captum_deep_lift(fw):
    """DeepLift's hooks add a baseline to the batch, and replace a ReLU's gradient with a ratio of differences."""
    attr = library(fw, "captum.attr")
    model, baseline = perceptron(fw.device), drawn(3, 4, seed=7)
    first, hidden, last = perceptron_in_numpy(fw, model, ROWS)
    _, base, _ = perceptron_in_numpy(fw, model, baseline)
    slope = (hidden.clip(0) - base.clip(0)) / (hidden - base)

    scores = attr.DeepLift(model).attribute(fw.variable(ROWS), fw.tensor(baseline), target=TARGET)
    expect_close(fw, "scores", scores, (slope * last) @ first * (ROWS - baseline))


@needs(convolutional_nets, indexing_operators, signs_and_steps)
def test_captum_propagates_relevance(fw):
    """In a net of ReLUs, the hooks of LRP's epsilon rule give the input times its gradient."""
    attr = library(fw, "captum.attr")
    model = convolutional_net(fw.device)
    del model[2]  # LRP has no rule for Flatten
    model[2] = fw.parent(lambda linear, x: linear(x.flatten(1)), model[2])
    expected = fw.numpy(fw.backward(model, IMAGES, seed=[0, 1]).input) * IMAGES

    expect_close(fw, "relevance", attr.LRP(model).attribute(fw.variable(IMAGES), target=TARGET), expected)


@needs(perceptrons, unique_values)
def test_captum_ablates_each_neuron(fw):
    """LayerFeatureAblation's forward hook replaces a layer's output with one in which a neuron is zero."""
    attr = library(fw, "captum.attr")
    model = perceptron(fw.device)
    _, hidden, last = perceptron_in_numpy(fw, model, ROWS)

    scores = attr.LayerFeatureAblation(model, model[1]).attribute(fw.tensor(ROWS), target=TARGET)
    expect_close(fw, "scores", scores, hidden.clip(0) * last)


@needs(llama_training, signs_and_steps)
def test_captum_integrates_gradients_over_embeddings(fw):
    """LayerIntegratedGradients' forward hook replaces a transformer's embeddings with points on a line."""
    attr = library(fw, "captum.attr")
    model, tokens, baseline = llama(fw), fw.tensor(TOKENS[:1]), fw.tensor(TOKENS[1:2])
    embed = model.model.embed_tokens
    start, end = fw.numpy(embed(baseline)), fw.numpy(embed(tokens))
    points = fw.variable(np.concatenate([start + share * (end - start) for share in (0.25, 0.75)]))
    (slopes,) = gradients(model(inputs_embeds=points).logits[:, -1, TARGET].sum(), [points])

    method = attr.LayerIntegratedGradients(lambda tokens: model(tokens).logits[:, -1], embed)
    scores = method.attribute(tokens, baseline, target=TARGET, n_steps=2, method="riemann_middle")
    expect_close(fw, "scores", scores, fw.numpy(slopes).mean(axis=0) * (end - start))
