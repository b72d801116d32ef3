"""The hooks that accelerate attaches.

Its own kind replaces a module's `forward`. A run without hooks would not notice those, so each case leaves them out.
"""

import numpy as np
from library_operators import basic_operators
from library_support import (
    ROWS,
    TOKENS,
    expect_close,
    gradients,
    library,
    llama,
    llama_inference,
    perceptron,
    perceptrons,
)

from hookmatrix_cell import hooks
from hookmatrix_cell.marks import compiled_too, in_quick_modes, needs, not_in, on_two_ranks, only_on

pytestmark = [only_on("torch"), needs(basic_operators)]


def devices_of(module):
    return sorted({weight.device.type for weight in module.parameters()})


@compiled_too
@not_in("fullgraph")  # accelerate breaks the graph at its hooks on purpose
@needs(perceptrons)
def test_accelerate_hooks_run_inside_torchs_own(fw):
    """Two appended ModelHooks change a layer's input and output in turn, before a forward hook sees the result."""
    accelerate_hooks = library(fw, "accelerate.hooks")

    class Shift(accelerate_hooks.ModelHook):
        def __init__(self, amount):
            self.amount = amount

        def pre_forward(self, module, x):
            return (x * 2 + self.amount,), {}

        def post_forward(self, module, output):
            return output * 2 - self.amount

    model = perceptron(fw.device)
    x = fw.variable(ROWS)
    hidden = model[0]((x * 2 + 1) * 2 + 3)
    output = model[1:](((hidden * 2 - 1) * 2 - 3) * 2)
    expected = [output, gradients(output.sum(), [x])[0]]

    if not fw.with_hooks:
        return
    fw.on_forward(model[0], hooks.output_doubled)
    accelerate_hooks.add_hook_to_module(model[0], Shift(1))
    accelerate_hooks.add_hook_to_module(model[0], Shift(3), append=True)
    result = fw.backward(model, ROWS, seed=[1, 1])
    expect_close(fw, "output and input gradient", [result.output, result.input], expected)


@in_quick_modes
@needs(perceptrons)
def test_accelerate_brings_weights_from_the_host_for_each_call(fw):
    """The hooks of `cpu_offload` load a layer's weights just in time and drop them again, until they are removed."""
    accelerate = library(fw, "accelerate")
    expected = perceptron(fw.device)(fw.tensor(ROWS))

    if not fw.with_hooks:
        return
    model = accelerate.cpu_offload(perceptron("cpu"), execution_device=fw.device)
    with fw.no_grad():
        expect_close(fw, "outputs", [fw.forward(model, ROWS), fw.forward(model, ROWS)], [expected, expected])
    fw.expect("weights between calls", devices_of(model), ["meta"])
    accelerate.hooks.remove_hook_from_module(model, recurse=True)
    expect_close(fw, "output after removal", model.to(fw.device)(fw.tensor(ROWS)), expected)


@needs(llama_inference)
def test_accelerate_generates_with_a_layer_on_disk(fw, tmp_path):
    """The hooks of `dispatch_model` load one layer from disk in each step, beside tied embeddings and a cache."""
    accelerate = library(fw, "accelerate")

    def logits(model):
        options = {"max_new_tokens": 2, "output_logits": True, "return_dict_in_generate": True}
        return model.generate(fw.tensor(TOKENS[:1]), **options).logits

    expected = logits(llama(fw, tie_word_embeddings=True))

    if not fw.with_hooks:
        return
    parts = ["model.embed_tokens", "model.rotary_emb", "model.layers.0", "model.norm", "lm_head"]
    places = dict.fromkeys(parts, fw.device) | {"model.layers.1": "disk"}
    model = llama(fw, "cpu", tie_word_embeddings=True)
    accelerate.dispatch_model(model, places, offload_dir=tmp_path, skip_keys="past_key_values")
    expect_close(fw, "logits", logits(model), expected)
    fw.expect("weights between calls", [devices_of(layer) for layer in model.model.layers], [[fw.device], ["meta"]])


@in_quick_modes
@needs(perceptrons)
def test_accelerate_widens_weights_for_each_call(fw):
    """Layer-wise casting stores weights in float16, and its hooks make them float32 for the length of a call."""
    import torch

    big_modeling = library(fw, "accelerate.big_modeling")
    model = perceptron(fw.device)
    expected = perceptron(fw.device).half().float()(fw.tensor(ROWS))

    if not fw.with_hooks:
        return
    big_modeling.attach_layerwise_casting_hooks(model, storage_dtype=torch.float16, compute_dtype=torch.float32)
    with fw.no_grad():
        expect_close(fw, "output", fw.forward(model, ROWS), expected)
    fw.expect("weights between calls", [fw.dtype_of(weight) for weight in model.parameters()], ["float16"] * 4)


@on_two_ranks
def test_accelerate_compresses_gradients_between_ranks(fw):
    """The communication hook for FP16 averages the ranks' gradients in half precision."""
    import torch

    utils = library(fw, "accelerate.utils")
    # float16 rounds the first column to whole numbers.
    inputs = np.array([[1025.25, 3], [1029.25, 8]], "float32")
    x = fw.tensor(inputs[fw.rank])
    fw.adapter.sum_over_ranks(x.half().div_(2))  # a device that cannot do this fails here, before any hook
    leaf = fw.scale(3)
    replica = torch.nn.parallel.DistributedDataParallel(leaf)

    utils.DistributedDataParallelKwargs(comm_hook=utils.DDPCommunicationHookType.FP16).register_comm_hook(replica)
    replica(x).sum().backward()
    fw.expect("gradient", leaf.weight.grad, inputs.astype("float16").astype("float32").mean(axis=0))
