"""The hooks that peft registers."""

import numpy as np
from library_operators import basic_operators, indexing_operators
from library_support import (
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
    trainable,
    with_lora,
)

from hookmatrix_cell.inputs import G
from hookmatrix_cell.marks import compiled_too, in_quick_modes, needs, only_on

pytestmark = [only_on("torch"), needs(basic_operators)]
NAMES = ["second", "__base__", "first"]


def one_adapter_at_a_time(model, run):
    """`run(row)` for each row, with that row's adapter switched on for the whole model."""
    results = []
    for row, name in enumerate(NAMES):
        if name == "__base__":
            with model.disable_adapter():
                results.append(run(row))
        else:
            model.set_adapter(name)
            results.append(run(row))
    return results


def perceptron_with_lora(fw):
    peft = library(fw, "peft")
    config = peft.LoraConfig(r=2, lora_alpha=2, target_modules=["0"])
    model = peft.get_peft_model(perceptron("cpu"), config, adapter_name="first")
    model.add_adapter("second", config)
    return randomised(model, fw.device).eval()


@in_quick_modes
@needs(perceptrons, indexing_operators)
def test_peft_gives_each_row_its_adapter(fw):
    """Pre-hooks that live for one call pass `adapter_names` to each LoRA layer as a keyword."""
    model, rows = perceptron_with_lora(fw), fw.tensor(ROWS)
    with fw.no_grad():
        expected = one_adapter_at_a_time(model, lambda row: model(rows[row]))
        plain = model(rows)

        expect_close(fw, "mixed batch", fw.forward(model, ROWS, adapter_names=NAMES), expected)
        expect_close(fw, "next call", fw.forward(model, ROWS), plain)


@needs(llama_inference, indexing_operators)
def test_peft_gives_each_beam_its_adapter(fw):
    """The pre-hooks for `adapter_names` hold through all steps of a beam search."""
    model, tokens = with_lora(fw, llama(fw), ["first", "second"]), fw.tensor(TOKENS)

    def scores(prompts, **keywords):
        options = {"num_beams": 2, "max_new_tokens": 3, "output_scores": True, "return_dict_in_generate": True}
        return model.generate(input_ids=prompts, **options, **keywords).sequences_scores

    expected = one_adapter_at_a_time(model, lambda row: scores(tokens[row : row + 1])[0])

    expect_close(fw, "scores", scores(tokens, adapter_names=NAMES), expected)


@needs(perceptrons, indexing_operators)
def test_peft_forgets_the_adapters_of_a_failed_call(fw):
    """The pre-hooks for `adapter_names` are gone after a call that raised."""
    model, rows = perceptron_with_lora(fw), fw.tensor(ROWS)
    plain = model(rows)

    fw.expect_error("bad call", lambda: model(rows[:2], adapter_names=NAMES), ValueError, "adapter_names")
    expect_close(fw, "next call", model(rows), plain)


@needs(llama_training, indexing_operators)
def test_peft_activates_lora_late_under_checkpointing(fw):
    """Activated LoRA's pre-hooks start an adapter at a token, also in recomputation. A backward hook removes them."""
    tokens = fw.tensor(TOKENS[:1])
    reference = with_lora(fw, llama(fw, use_cache=False)).train()
    is_active = fw.tensor((np.arange(5) >= 2).astype("float32")[:, None])
    for layer in reference.base_model.model.model.layers:
        layer.self_attn.v_proj.lora_dropout["default"] = fw.function(lambda x: x * is_active)
    loss = reference(tokens, labels=tokens).loss
    expected = [loss, gradients(loss, trainable(reference))]

    model = with_lora(fw, llama(fw, use_cache=False), alora_invocation_tokens=TOKENS[0, 2:4].tolist()).train()
    model.activation_checkpointing_enable()
    for step in ("first step", "second step"):
        loss = model(tokens, labels=tokens).loss
        expect_close(fw, step, [loss, gradients(loss, trainable(model))], expected)


@in_quick_modes
@needs(perceptrons)
def test_peft_routes_each_row_by_its_task(fw):
    """Poly's pre-hooks pass a tensor of task ids to a layer whose parent knows nothing of them."""
    peft = library(fw, "peft")
    config = peft.PolyConfig(r=2, n_tasks=3, n_skills=2, target_modules=["0"])
    model = randomised(peft.get_peft_model(perceptron("cpu"), config), fw.device).eval().base_model
    rows, tasks = ROWS[:, None], np.array([2, 0, 1], "int64")
    first, relu, last = model.model
    with fw.no_grad():
        expected = last(relu(first(fw.tensor(rows), task_ids=fw.tensor(tasks))))

        expect_close(fw, "output", fw.forward(model, rows, task_ids=tasks), expected)


@compiled_too
@needs(perceptrons)
def test_peft_projects_gradients_off_the_frozen_subspace(fw):
    """OSF's hooks on its weights, registered before the model moves to the device, replace their gradients."""
    peft = library(fw, "peft")
    plain = perceptron(fw.device)
    full = fw.numpy(fw.backward(plain, ROWS).weights[0])
    frozen = np.linalg.svd(fw.numpy(plain[0].weight))[0][:, :2]

    model = peft.get_peft_model(perceptron("cpu"), peft.OSFConfig(effective_rank=2, target_modules=["0"])).to(fw.device)
    factors = model.get_base_model()[0].osf_svd_params["default"]
    fw.accumulate(model, ROWS, seed=G)
    unprojected = full @ fw.numpy(factors["V_low"]).T * fw.numpy(factors["S_low"])
    expect_close(fw, "gradient", factors["U_low"].grad, unprojected - frozen @ frozen.T @ unprojected)


@needs(perceptrons)
def test_peft_averages_gradients_for_lora_ga(fw):
    """LoRA-GA counts passes with backward hooks, also on a layer whose input needs no gradient."""
    peft = library(fw, "peft")
    model, rows = perceptron(fw.device), fw.tensor(ROWS)
    layers = [model[0], model[2]]
    expected = gradients(model(rows).square().sum() / len(rows), [layer.weight for layer in layers])
    model.zero_grad()

    def train_step():
        for row in rows:
            model(row).square().sum().backward()

    options = {"init_lora_weights": "lora_ga", "lora_ga_config": peft.LoraGAConfig()}
    peft.preprocess_loraga(model, peft.LoraConfig(r=1, target_modules=["0", "2"], **options), train_step)
    # The name is private in form, but preprocess_loraga documents it as its result.
    expect_close(fw, "mean gradients", [layer._peft_loraga_grad for layer in layers], expected)
