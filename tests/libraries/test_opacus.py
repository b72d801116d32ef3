"""The hooks that Opacus registers. The reference is one backward pass for each sample."""

import numpy as np
import pytest
from library_operators import basic_operators, norms, sample_products
from library_support import (
    IMAGES,
    ROWS,
    TOKENS,
    arrays,
    convolutional_net,
    convolutional_nets,
    expect_close,
    gradients,
    library,
    llama,
    llama_training,
    perceptron,
    perceptrons,
    randomised,
    trainable,
    with_lora,
)

from hookmatrix_cell.marks import in_python_modes, needs, only_on

pytestmark = [only_on("torch"), needs(basic_operators)]


def squares(output):
    return output.square().sum()


def sample_by_sample(fw, model, batch, loss=squares):
    """For each weight, an array of the samples' gradients."""
    samples = [gradients(loss(model(fw.tensor(sample[None]))), trainable(model)) for sample in batch]
    return [np.stack(each) for each in zip(*arrays(fw, samples), strict=True)]


def check_sample_gradients(fw, model, batch, loss=squares, **options):
    opacus = library(fw, "opacus")
    expected = sample_by_sample(fw, model.train(), batch, loss)

    private = opacus.GradSampleModule(model, loss_reduction="sum", **options)
    with fw.program(private, batch) as call:
        loss(call(fw.tensor(batch))).backward()
    expect_close(fw, "gradients", [weight.grad_sample for weight in trainable(model)], expected)


@in_python_modes
@needs(convolutional_nets, sample_products)
def test_opacus_sample_gradients_of_a_convolutional_net(fw):
    """A forward hook keeps each layer's input, and a backward hook makes each sample's gradient from it."""
    check_sample_gradients(fw, convolutional_net(fw.device), IMAGES)


@needs(convolutional_nets, sample_products)
def test_opacus_sample_gradients_before_a_relu_in_place(fw):
    """Opacus takes a net whose ReLU works in place, as those of torchvision do."""
    check_sample_gradients(fw, convolutional_net(fw.device, inplace=True), IMAGES)


@needs(perceptrons, sample_products)
def test_opacus_sample_gradients_by_functorch(fw):
    """The backward hook calls its own module again under `vmap` and `grad`, which fires the forward hook within it."""
    check_sample_gradients(fw, perceptron(fw.device), ROWS, force_functorch=True)


@needs(sample_products)
def test_opacus_sample_gradients_of_a_recurrent_net(fw):
    """An LSTM's layers are called at each time step, so their backward hooks must fire in the reverse order."""
    from torch import nn

    layers = library(fw, "opacus.layers")
    model = randomised(nn.Sequential(nn.Embedding(12, 2), layers.DPLSTM(2, 2, batch_first=True)), fw.device)
    check_sample_gradients(fw, model, TOKENS, lambda output: squares(output[0]))


@needs(llama_training, sample_products)
def test_opacus_sample_gradients_of_lora(fw):
    """The hooks reach peft's adapters inside a frozen transformer."""
    check_sample_gradients(fw, with_lora(fw, llama(fw)), TOKENS, lambda output: squares(output.logits) / 60)


@pytest.mark.parametrize("method", ["hooks", "ghost"])
@needs(perceptrons, sample_products, norms)
def test_opacus_trains_with_clipped_samples(fw, method):
    """Two private steps without noise clip each sample. Ghost clipping goes backward twice, once with hooks off."""
    import torch

    opacus = library(fw, "opacus")
    labels = np.array([0, 1, 1], "int64")
    rows, targets = fw.tensor(ROWS), fw.tensor(labels)
    reference, criterion = perceptron(fw.device), torch.nn.CrossEntropyLoss()
    for _ in range(2):
        losses = [criterion(reference(rows[at : at + 1]), targets[at : at + 1]) for at in range(3)]
        for sample in arrays(fw, [gradients(loss, reference.parameters()) for loss in losses]):
            share = min(1, 0.5 / np.sqrt(sum(np.square(part).sum() for part in sample))) / 3
            for weight, part in zip(reference.parameters(), sample, strict=True):
                fw.assign(weight, fw.numpy(weight) - np.float32(share) * part)

    model = perceptron(fw.device)
    private, optimizer, *rest = opacus.PrivacyEngine().make_private(
        module=model,
        optimizer=torch.optim.SGD(model.parameters(), lr=1),
        criterion=criterion,
        data_loader=torch.utils.data.DataLoader(ROWS, batch_size=3),
        noise_multiplier=0,
        max_grad_norm=0.5,
        poisson_sampling=False,
        grad_sample_mode=method,
    )
    if method == "ghost":
        criterion = rest[0]
    for _ in range(2):
        optimizer.zero_grad()
        criterion(private(rows), targets).backward()
        optimizer.step()
    expect_close(fw, "weights", list(model.parameters()), list(reference.parameters()))


def test_opacus_saves_an_lstm_under_torchs_names(fw):
    """DPLSTM's state hook returns a new dict without the inner names, so that torch's own LSTM can load it."""
    from torch import nn

    layers = library(fw, "opacus.layers")
    plain = randomised(nn.LSTM(2, 1), fw.device)

    if not fw.with_hooks:  # a run without hooks would not notice this private registration
        return
    private = layers.DPLSTM(2, 1).to(fw.device)
    private.load_state_dict(plain.state_dict())
    expect_close(fw, "state", private.state_dict(), plain.state_dict())
