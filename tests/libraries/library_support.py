"""Tiny models for the libraries' cases, and the controls that run them with no hook."""

import importlib

import numpy as np

from hookmatrix_cell.features import control, control_in_each_mode

TOKENS = np.array([[1, 7, 3, 9, 4], [2, 5, 8, 6, 10], [11, 3, 3, 7, 5]], "int64")
DECODER = {
    "vocab_size": 12,
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "eos_token_id": None,
    "pad_token_id": 0,
    "attn_implementation": "eager",  # the only one that returns attention weights
}


def library(fw, name):
    """Import a library. If that fails, the case is an error that no expectation can excuse."""
    try:
        return importlib.import_module(name)
    except Exception as error:
        fw.trial.mistakes.append(
            f"{name} cannot be imported ({type(error).__name__}: {error}); run with --libraries, "
            f"or install tests/libraries/requirements/{fw.adapter.spec.name}.txt"
        )
        raise


def drawn(*shape, seed=0):
    """Random values that no release changes, so that an expectation can record a result."""
    return np.random.RandomState(seed).uniform(-1, 1, shape).astype("float32")


ROWS = drawn(3, 4, seed=100)
IMAGES = drawn(3, 1, 4, 4, seed=101)


def expect_close(fw, label, observed, reference):
    """Like `fw.expect`, for a reference that holds tensors and was rounded in another order."""
    fw.expect(label, observed, arrays(fw, reference), rtol=1e-4, atol=2e-5)


def arrays(fw, value):
    if isinstance(value, fw.adapter.tensor_type):
        return fw.numpy(value)
    if isinstance(value, list | tuple):
        return [arrays(fw, item) for item in value]
    if isinstance(value, dict):
        return {key: arrays(fw, item) for key, item in value.items()}
    return value


# torch's models. Each call gives the same weights.


def randomised(model, device):
    import torch

    # With these seeds, each row passes the perceptron's ReLU in some places, with gradients of both signs.
    for seed, weight in enumerate(model.parameters(), start=3):
        weight.data.copy_(torch.from_numpy(drawn(*weight.shape, seed=seed)))
    return model.to(device)


def perceptron(device):
    from torch import nn

    return randomised(nn.Sequential(nn.Linear(4, 5), nn.ReLU(), nn.Linear(5, 2)), device)


def convolutional_net(device, *, inplace=False):
    from torch import nn

    features = [nn.Conv2d(1, 3, 3), nn.ReLU(inplace), nn.Flatten()]
    return randomised(nn.Sequential(*features, nn.Linear(12, 5), nn.ReLU(), nn.Linear(5, 2)), device)


def llama(fw, device=None, **options):
    transformers = library(fw, "transformers")
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**DECODER, **options))
    return randomised(model, device or fw.device).eval()


def with_lora(fw, model, names=("default",), **options):
    """The model with a random adapter of each name on its value projections."""
    peft = library(fw, "peft")
    config = peft.LoraConfig(r=2, lora_alpha=2, target_modules=["v_proj"], task_type="CAUSAL_LM", **options)
    model = peft.get_peft_model(model.cpu(), config, adapter_name=names[0])
    for name in names[1:]:
        model.add_adapter(name, config)
    return randomised(model, fw.device).eval()


def trainable(model):
    return [weight for weight in model.parameters() if weight.requires_grad]


def gradients(loss, weights):
    """By `backward`, which reentrant checkpoints need. The weights are left with no gradient."""
    weights = list(weights)
    loss.backward()
    result = [weight.grad for weight in weights]
    for weight in weights:
        weight.grad = None
    return result


# Controls. The CPU's eager result is the reference.


def check_against_cpu(fw, build, inputs):
    import torch

    model, on_cpu = build(fw.device), build("cpu")
    reference = on_cpu(torch.from_numpy(inputs))
    with fw.program(model, inputs) as call:
        output = call(fw.tensor(inputs))
        observed = gradients(output.square().sum(), model.parameters())
    expected = gradients(reference.square().sum(), on_cpu.parameters())
    expect_close(fw, "output", output, reference.detach().numpy())
    expect_close(fw, "gradients", observed, [gradient.numpy() for gradient in expected])


@control_in_each_mode
def perceptrons(fw):
    """Linear layers and a ReLU give the right output and gradients."""
    check_against_cpu(fw, perceptron, ROWS)


@control_in_each_mode
def convolutional_nets(fw):
    """A convolutional net gives the right output and gradients."""
    check_against_cpu(fw, convolutional_net, IMAGES)


@control_in_each_mode
def llama_inference(fw):
    """transformers' Llama gives the right logits."""
    import torch

    with torch.no_grad():
        expected = llama(fw, "cpu")(torch.from_numpy(TOKENS)).logits
        expect_close(fw, "logits", fw.forward(llama(fw), TOKENS).logits, expected.numpy())


@control
def llama_training(fw):
    """transformers' Llama gives the right gradient for its embeddings."""

    def gradient_on(device):
        model, tokens = llama(fw, device), fw.tensor(TOKENS).to(device)
        return gradients(model(tokens, labels=tokens).loss, [model.model.embed_tokens.weight])[0]

    expect_close(fw, "gradient", gradient_on(fw.device), gradient_on("cpu").numpy())
