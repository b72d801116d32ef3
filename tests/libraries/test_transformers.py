"""The hooks that transformers registers."""

import numpy as np
import pytest
from library_operators import basic_operators, extreme_values, norms, uniform_noise
from library_support import (
    DECODER,
    ROWS,
    TOKENS,
    expect_close,
    gradients,
    library,
    llama,
    llama_inference,
    llama_training,
    perceptron,
    perceptrons,
    randomised,
)

from hookmatrix_cell.marks import compiled_too, in_quick_modes, needs, not_in, only_on

pytestmark = [only_on("torch"), needs(basic_operators)]


def layer_by_layer(fw, model, tokens):
    """Call a decoder's parts one by one. Gives its hidden states, attention weights and the inputs of its MLPs."""
    decoder, length = model.model, tokens.shape[1]
    hidden = decoder.embed_tokens(tokens)
    angles = decoder.rotary_emb(hidden, fw.tensor(np.arange(length)[None]))
    mask = fw.tensor(np.triu(np.full((1, 1, length, length), -1e9, "float32"), 1))
    states, attentions, mlp_inputs = [], [], []
    for layer in decoder.layers:
        states.append(hidden)
        attended, weights = layer.self_attn(layer.input_layernorm(hidden), angles, mask)
        attentions.append(weights)
        hidden = hidden + attended
        mlp_inputs.append(layer.post_attention_layernorm(hidden))
        hidden = hidden + layer.mlp(mlp_inputs[-1])
    return [*states, decoder.norm(hidden)], attentions, mlp_inputs


@compiled_too
@not_in("compiled_autograd")
@needs(llama_inference)
def test_transformers_captures_hidden_states_and_attentions(fw):
    """The forward hooks behind `output_hidden_states` and `output_attentions` collect each layer's results."""
    model = llama(fw)
    with fw.no_grad():
        states, attentions, _ = layer_by_layer(fw, model, fw.tensor(TOKENS))

        model(fw.tensor(TOKENS[:1]), output_hidden_states=True)  # the first request installs the hooks
        output = fw.forward(model, TOKENS, output_hidden_states=True, output_attentions=True)
    expect_close(fw, "hidden states", output.hidden_states, states)
    expect_close(fw, "attentions", output.attentions, attentions)


@in_quick_modes
@needs(llama_inference)
def test_transformers_starts_capturing_after_a_plain_call(fw):
    """Hooks that are installed in the middle of a model's second call capture in that call, and not in a plain one."""
    model = llama(fw)
    with fw.no_grad():
        states, _, _ = layer_by_layer(fw, model, fw.tensor(TOKENS))
        fw.forward(model, TOKENS)

        expect_close(fw, "asked", fw.forward(model, TOKENS, output_hidden_states=True).hidden_states, states)
        fw.expect("not asked", fw.forward(model, TOKENS).hidden_states, None)


@needs(llama_inference)
def test_transformers_captures_each_step_of_generation(fw):
    """With a cache, the hidden states of all steps add up to those of one pass over the whole text."""
    model, prompt = llama(fw), fw.tensor(TOKENS[:1])
    text = model.generate(prompt, max_new_tokens=3)
    states, _, _ = layer_by_layer(fw, model, text[:, :-1])

    output = model.generate(prompt, max_new_tokens=3, output_hidden_states=True, return_dict_in_generate=True)
    pieces = [slice(0, 5), slice(5, 6), slice(6, 7)]
    expect_close(fw, "hidden states", output.hidden_states, [[state[:, at] for state in states] for at in pieces])


@pytest.mark.parametrize("reentrant", [False, True], ids=["non_reentrant", "reentrant"])
def test_transformers_trains_a_router_through_captured_logits(fw, reentrant):
    """Under checkpointing, the auxiliary loss of a mixture of experts reaches the router whose logits a hook took."""
    mixtral = library(fw, "transformers.models.mixtral.modeling_mixtral")
    config = mixtral.MixtralConfig(**DECODER, num_local_experts=3, use_cache=False, experts_implementation="eager")
    model, tokens = randomised(mixtral.MixtralForCausalLM(config), fw.device).train(), fw.tensor(TOKENS)
    routers = [layer.mlp.gate for layer in model.model.layers]
    model(tokens)  # a device that cannot run the whole model fails here, before any hook
    _, _, mlp_inputs = layer_by_layer(fw, model, tokens)
    logits = tuple(router(hidden)[0] for router, hidden in zip(routers, mlp_inputs, strict=True))
    loss = mixtral.load_balancing_loss_func(logits, num_experts=3, top_k=2)
    expected = gradients(loss, [routers[-1].weight])[0]

    model.activation_checkpointing_enable({"use_reentrant": reentrant})
    output = model(tokens, output_router_logits=True)
    expect_close(fw, "auxiliary loss", output.aux_loss, loss)
    # A real loss has the language model's part too, so `backward` works even if the other part is cut off.
    total = 0 * output.logits.sum() + output.aux_loss
    expect_close(fw, "router's gradient", gradients(total, [routers[-1].weight])[0], expected)


@needs(llama_training)
def test_transformers_lets_gradients_past_frozen_embeddings(fw):
    """A forward hook makes frozen embeddings need a gradient, without which a reentrant checkpoint gives none."""
    model, tokens = llama(fw, use_cache=False).train(), fw.tensor(TOKENS)
    model.model.embed_tokens.requires_grad_(False)
    weights = [layer.self_attn.v_proj.weight for layer in model.model.layers]
    expected = gradients(model(tokens, labels=tokens).loss, weights)

    model.activation_checkpointing_enable({"use_reentrant": True})
    expect_close(fw, "gradients", gradients(model(tokens, labels=tokens).loss, weights), expected)


@in_quick_modes
@needs(llama_inference, uniform_noise, norms)
def test_transformers_neftune_adds_noise_in_training(fw):
    """NEFTune's forward hook gives the first layer noisy embeddings in training, and clean ones in eval mode."""
    neftune = library(fw, "transformers.integrations.neftune")
    model, tokens = llama(fw), fw.tensor(TOKENS)
    with fw.no_grad():
        clean, logits = fw.numpy(model.model.embed_tokens(tokens)), model(tokens).logits

        neftune.activate_neftune(model, neftune_noise_alpha=1.0)
        expect_close(fw, "logits in eval mode", model(tokens, output_hidden_states=True).logits, logits)
        output = fw.forward(model.train(), TOKENS, output_hidden_states=True)
        noisy = output.hidden_states[0]
        expect_close(fw, "logits in training", output.logits, llama(fw)(inputs_embeds=noisy).logits)
    # The noise is uniform up to alpha / sqrt(length * width). All 120 values are below 0.8 of that once in 10**11.
    largest = np.abs(fw.numpy(noisy) - clean).max() * np.sqrt(5 * 8)
    fw.expect("largest noise", largest, 0.9, atol=0.101)


@needs(perceptrons, extreme_values)
def test_transformers_finds_the_layer_that_overflows(fw, capsys):
    """DebugUnderflowOverflow's forward hooks stop the model at the first module whose output is infinite."""
    debugging = library(fw, "transformers.debug_utils")
    model = perceptron(fw.device)
    expected = model(fw.tensor(ROWS))

    debugging.DebugUnderflowOverflow(model)
    expect_close(fw, "finite output", model(fw.tensor(ROWS)), expected)
    fw.assign(model[0].weight, np.full((5, 4), 1e30, "float32"))
    fw.expect_error("overflow", lambda: model(fw.tensor(abs(ROWS) * 1e30)), ValueError, "inf/nan detected")
    frames = [line.split() for line in capsys.readouterr().out.splitlines() if line.endswith(("Linear", "ReLU"))]
    fw.expect("modules", [name for name, _ in frames], ["0", "1", "2", "0"])


@in_quick_modes
@needs(perceptrons)
def test_transformers_schedules_a_weight_during_backward(fw):
    """For a layer-wise optimiser, a hook after the accumulation of a weight's gradient moves its learning rate on."""
    import torch

    optimization = library(fw, "transformers.optimization")
    model = perceptron(fw.device)
    # One weight only: with more, torch refuses transformers' scheduler, for a reason that has nothing to do with hooks.
    optimizer = torch.optim.SGD([model[0].weight], lr=1.0)
    layerwise = optimization.LayerWiseDummyOptimizer(optimizer_dict={model[0].weight: optimizer}, lr=1.0)

    optimization.get_scheduler("linear", layerwise, num_warmup_steps=0, num_training_steps=4)
    for _ in range(3):
        fw.accumulate(model, ROWS)
    fw.expect("learning rate", optimizer.param_groups[0]["lr"], 0.25)


def test_transformers_loads_an_old_checkpoint(fw):
    """ESM's load pre-hook renames a key of an old checkpoint, also within a parent module."""
    transformers = library(fw, "transformers")
    config = transformers.EsmConfig(**DECODER, position_embedding_type="rotary")
    model = transformers.EsmForMaskedLM(config).to(fw.device)
    state = model.state_dict()
    del state["esm.rotary_emb.inv_freq"]
    state["esm.rotary_embeddings.inv_freq"] = fw.tensor([3, 5])

    if not fw.with_hooks:  # a run without hooks would not notice this private registration
        return
    result = model.load_state_dict(state, strict=False)
    fw.expect("keys", [result.missing_keys, result.unexpected_keys], [[], []])
    fw.expect("frequencies", model.esm.rotary_emb.inv_freq, [3, 5])
