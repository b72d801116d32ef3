"""Faults in the functions through which MindSpore's graphs call hooks. Eager mode and bytecode capture run none."""

import functools

from compilers import action

CELL = "mindspore.nn.cell:Cell"
MODES = ("ast", "graph", "mindir")
in_pre_hooks = functools.partial(action, f"{CELL}._jit_forward_pre_hook", modes=MODES)
in_hooks = functools.partial(action, f"{CELL}._jit_forward_hook", modes=MODES)
in_backward_pre_hooks = functools.partial(action, f"{CELL}._jit_backward_pre_hook", modes=MODES)
in_backward_hooks = functools.partial(action, f"{CELL}._jit_backward_hook", modes=MODES)

pre_hook_lost = in_pre_hooks("ret = fn(", "continue")
pre_hook_not_chained = in_pre_hooks("ret = fn(", "forward_pre_hook_inputs = inputs")
hook_lost = in_hooks("ret = fn(", "continue")
hook_doubled = in_hooks("forward_hook_output = ret", "ret = fn(self, inputs, ret)")
hook_not_chained = in_hooks("ret = fn(", "forward_hook_output = output")
inputs_reversed = in_hooks("for fn in", "inputs = inputs[::-1]")
result_detached = in_hooks("forward_hook_output = ret", "ret = ops.stop_gradient(ret)")
state_kept = in_hooks("forward_hook_output = ret", "ret = (ret[0],) + output[1:]")
backward_pre_hook_lost = in_backward_pre_hooks("ret = fn(", "continue")
backward_hook_lost = in_backward_hooks("ret = fn(", "continue")
backward_hook_doubled = in_backward_hooks(
    "backward_hook_input = output", "output = output if ret is None else fn(self, output, backward_hook_output)"
)

FAULTS = [
    # Layers
    hook_lost("forward_hook_lost_on_compiled_convolutions", "isinstance(self, (ms.nn.Conv1d, ms.nn.Conv2d))"),
    pre_hook_lost("pre_hook_lost_on_compiled_embeddings", "isinstance(self, ms.nn.Embedding)"),
    hook_doubled("forward_hook_doubled_on_compiled_layer_norm", "isinstance(self, ms.nn.LayerNorm)"),
    backward_hook_lost(
        "backward_hook_lost_on_compiled_batch_norm", "isinstance(self, (ms.nn.BatchNorm1d, ms.nn.BatchNorm2d))"
    ),
    backward_pre_hook_lost(
        "backward_pre_hook_lost_on_compiled_convolutions", "isinstance(self, (ms.nn.Conv1d, ms.nn.Conv2d))"
    ),
    result_detached("forward_result_detached_on_compiled_embeddings", "isinstance(self, ms.nn.Embedding)"),
    pre_hook_lost("pre_hook_lost_on_compiled_recurrent_layers", "hasattr(self, 'hidden_size')"),
    # Evaluation and training
    pre_hook_lost("pre_hook_lost_on_dense_in_evaluation", "not self.training and isinstance(self, ms.nn.Dense)"),
    hook_lost(
        "forward_hook_lost_on_batch_norm_in_training",
        "self.training and isinstance(self, (ms.nn.BatchNorm1d, ms.nn.BatchNorm2d))",
    ),
    # Forms of hook
    hook_lost("forward_hook_lost_if_a_callable_object", "not hasattr(fn, '__name__')"),
    backward_pre_hook_lost("backward_pre_hook_lost_if_a_bound_method", "inspect.ismethod(fn)"),
    # Containers and classes
    hook_not_chained("forward_hooks_not_chained_on_sequential_container", "isinstance(self, ms.nn.SequentialCell)"),
    pre_hook_lost("pre_hook_lost_on_a_subclass_of_dense", "isinstance(self, ms.nn.Dense) and self.cls_name != 'Dense'"),
    hook_lost("forward_hook_lost_with_a_replaced_construct", "'construct' in self.__dict__"),
    pre_hook_not_chained("pre_hooks_not_chained_on_dense", "isinstance(self, ms.nn.Dense)"),
    # Values
    hook_lost(
        "forward_hook_lost_in_compiled_float16_or_bfloat16",
        "isinstance(output, Tensor) and output.dtype in (ms.float16, ms.bfloat16)",
    ),
    inputs_reversed("forward_hook_gets_compiled_inputs_reversed", "len(inputs) > 1"),
    state_kept("forward_hook_cannot_replace_second_compiled_output", "isinstance(output, tuple) and len(output) > 1"),
    hook_lost(
        "forward_hook_lost_for_nested_output",
        "isinstance(output, (dict, list)) or (isinstance(output, tuple) and isinstance(output[-1], tuple))",
    ),
    backward_hook_doubled(
        "backward_hook_doubled_on_three_dimensions",
        "isinstance(backward_hook_output[0], Tensor) and backward_hook_output[0].ndim >= 3",
    ),
]
