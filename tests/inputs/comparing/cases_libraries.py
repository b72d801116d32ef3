"""Comparisons on real libraries' models."""

import numpy as np
import opacus
import pytest
import torch
import transformers

from hookmatrix_cell.marks import in_quick_modes, on_two_ranks

IDS = np.array([[1, 5, 7, 2], [3, 3, 9, 4]])


def llama(dtype=torch.float32):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(vocab_size=32, initializer_range=0.2, tie_word_embeddings=True, **sizes)
    return transformers.LlamaForCausalLM(config).to(dtype)


def steer(module, args, output):
    return output * 1.5 + 0.5


def add_hooks(model):
    for layer in model.model.layers:
        layer.mlp.register_forward_hook(steer)


@in_quick_modes
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_cache_in_and_out(fw, dtype):
    dtype = getattr(torch, dtype)
    cache = llama(dtype)(torch.tensor(IDS)).past_key_values
    keywords = {"input_ids": IDS[:, :1], "past_key_values": cache}

    fw.expect_same_as_eager(lambda: llama(dtype), add_hooks, keywords=keywords)

    fw.expect("the user's cache is as it was", cache.get_seq_length(), 4)


def test_difference_in_the_cache_alone(fw):
    def spoil_cache(module, args, output):
        output.past_key_values.layers[1].keys = output.past_key_values.layers[1].keys * 2

    def losing(model):
        model._forward_hooks.clear()

    fw.expect_same_as_eager(llama, lambda model: model.register_forward_hook(spoil_cache), IDS, under=losing)


def checkpointing(model):
    model.gradient_checkpointing_enable()


TRAINING = {"keywords": {"input_ids": IDS, "labels": IDS, "use_cache": False}, "loss": lambda output: output.loss}


@pytest.mark.parametrize("under", ["recomputation", "autocast", "copying", "saving", checkpointing])
def test_llama_under(fw, under):
    fw.expect_same_as_eager(llama, add_hooks, under=under, **TRAINING)


@on_two_ranks
@pytest.mark.parametrize("under", ["ddp", "fsdp"])
def test_llama_on_ranks(fw, under):
    fw.expect_same_as_eager(llama, add_hooks, under=under, **TRAINING)


@in_quick_modes
def test_opacus(fw):
    def build():
        torch.manual_seed(0)
        layers = torch.nn.Embedding(10, 4), torch.nn.Tanh(), torch.nn.Linear(4, 2)
        return opacus.GradSampleModule(torch.nn.Sequential(*layers))

    def per_sample_gradients(model):
        def take():
            samples = {name: getattr(weight, "grad_sample", None) for name, weight in model.named_parameters()}
            model.zero_grad(set_to_none=True)
            return samples

        return take

    fw.expect_same_as_eager(build, per_sample_gradients, IDS)
