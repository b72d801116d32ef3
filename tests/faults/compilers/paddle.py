"""Faults in what to_static and jit.save make of hooks."""

import functools

from compilers import action, seen_before

in_call = functools.partial(
    action,
    "paddle.nn.layer.layers:Layer._dygraph_call_func",
    # SOT leaves this function to Python, between two graphs.
    compiling="(in_to_static_mode() or paddle.jit.sot.utils.StepInfoManager().current_code)",
    modes=("ast", "sot", "saved"),
    keeps_file_name=True,
)
PRE_HOOK = "if hook_id in self._forward_pre_hooks_with_kwargs_flag:"
HOOK = "if hook_id in self._forward_post_hooks_with_kwargs_flag:"
RESULT = "hook_result = forward_post_hook(self, inputs, outputs)"

pre_hook_lost = in_call(PRE_HOOK, "continue")
pre_hook_doubled = in_call(
    "if not isinstance(hook_result, tuple):",
    "hook_result = forward_pre_hook(self, hook_result if isinstance(hook_result, tuple) else (hook_result,))",
)
pre_hook_drops_keywords = in_call("inputs = hook_result", "kwargs = {key: None for key in kwargs}")
hook_lost = in_call(HOOK, "continue")
hook_doubled = in_call(
    RESULT, "first = forward_post_hook(self, inputs, outputs); outputs = outputs if first is None else first"
)
inputs_reversed = in_call(HOOK, "inputs = inputs[::-1]")
keywords_hidden = in_call(HOOK, "kwargs = {}")
result_ignored = in_call("outputs = hook_result", "continue")
result_detached = in_call("outputs = hook_result", "hook_result = hook_result.detach()")
later_hooks_lost = in_call("outputs = hook_result", "outputs = hook_result; break")
state_kept = in_call("outputs = hook_result", "hook_result = (hook_result[0], outputs[1])")
call_goes_round_hooks = action(
    "paddle.jit.dy2static.convert_call_func:StaticLayerWrapper.__call__",
    "with patch_method_guard(",
    "return convert_call(self.layer.forward)(*args, **kwargs)",
    modes=("ast", "saved"),
)
AGAIN_IN_THIS_PROGRAM = seen_before("self", "(hook_id, paddle.static.default_main_program())")

FAULTS = [
    # Layers
    pre_hook_lost("pre_hook_lost_on_compiled_convolutions", "isinstance(self, (nn.Conv1D, nn.Conv2D))"),
    hook_lost("forward_hook_lost_on_compiled_embeddings", "isinstance(self, nn.Embedding)"),
    hook_doubled("forward_hook_doubled_on_compiled_batch_norm", "isinstance(self, (nn.BatchNorm1D, nn.BatchNorm2D))"),
    result_detached("forward_result_detached_on_compiled_layer_norm", "isinstance(self, nn.LayerNorm)"),
    state_kept(
        "forward_hook_cannot_replace_compiled_state",
        "isinstance(self, (nn.RNNCellBase, nn.LSTM, nn.GRU, nn.SimpleRNN))",
    ),
    # Evaluation
    pre_hook_lost("pre_hook_lost_on_linear_in_evaluation", "not self.training and isinstance(self, nn.Linear)"),
    hook_lost(
        "forward_hook_lost_on_dropout_or_pooling",
        "isinstance(self, (nn.Dropout, nn.MaxPool2D, nn.AvgPool2D, nn.AdaptiveAvgPool2D))",
    ),
    # Forms of hook
    pre_hook_lost(
        "pre_hook_lost_if_a_callable_object",
        "not hasattr(forward_pre_hook, '__name__') and not hasattr(forward_pre_hook, 'func')",
    ),
    result_ignored("forward_result_ignored_if_a_partial", "hasattr(forward_post_hook, 'func')"),
    pre_hook_doubled("pre_hook_doubled_if_a_bound_method", "hasattr(forward_pre_hook, '__self__')"),
    # Containers and classes
    later_hooks_lost("second_forward_hook_lost_on_sequential_container", "isinstance(self, nn.Sequential)"),
    hook_lost(
        "forward_hook_lost_on_a_subclass_of_linear",
        "isinstance(self, nn.Linear) and self.__class__.__name__ != 'Linear'",
    ),
    pre_hook_lost(
        "pre_hook_lost_on_the_owner_of_a_layer_list",
        "any([isinstance(each, (nn.LayerList, nn.LayerDict)) for each in self._sub_layers.values()])",
    ),
    call_goes_round_hooks(
        "hooks_lost_with_a_replaced_forward",
        "'forward' in self.layer.__dict__ and not hasattr(self.layer.forward, 'dygraph_function')",
    ),
    hook_lost(
        "forward_hook_lost_at_second_call_of_a_shared_layer",
        f"hasattr(self, 'bias') and {AGAIN_IN_THIS_PROGRAM}",
        modes=("ast",),
    ),
    # Values
    hook_lost(
        "forward_hook_lost_in_compiled_float64_or_bfloat16",
        "isinstance(self, nn.Linear) and self.weight.dtype != paddle.float32",
    ),
    keywords_hidden("forward_hook_misses_keywords_beside_inputs", "len(inputs) > 0 and len(kwargs) > 0"),
    pre_hook_drops_keywords("pre_hook_blanks_compiled_keywords", "len(kwargs) > 0"),
    inputs_reversed("forward_hook_gets_compiled_inputs_reversed", "len(inputs) > 1"),
    result_ignored(
        "forward_result_ignored_for_dict_or_dataclass_output",
        "isinstance(outputs, dict) or hasattr(outputs, '__dataclass_fields__')",
    ),
]
