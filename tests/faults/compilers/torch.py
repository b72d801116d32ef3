"""Faults in what Dynamo and torch.export make of hooks."""

import functools

from compilers import action, seen_before

DYNAMO = ("aot_eager", "inductor", "fullgraph", "strict_export")
in_call = functools.partial(
    action,
    "torch.nn.modules.module:Module._call_impl",
    compiling="torch.compiler.is_compiling()",
    modes=(*DYNAMO, "export"),
    keeps_file_name=True,
)
PRE_HOOK = "if hook_id in self._forward_pre_hooks_with_kwargs:"
HOOK = "if hook_id in self._forward_hooks_with_kwargs or"
RESULT = "if hook_result is not None:"
BACKWARD = "if full_backward_hooks or backward_pre_hooks:"

pre_hook_lost = in_call(PRE_HOOK, "continue")
pre_hook_doubled = in_call(
    "if not isinstance(args_result, tuple):",
    "args_result = hook(self, args_result if isinstance(args_result, tuple) else (args_result,))",
)
hook_lost = in_call(HOOK, "continue")
hook_doubled = in_call(RESULT, "hook_result = hook(self, args, result if hook_result is None else hook_result)")
result_ignored = in_call(RESULT, "continue")
later_hooks_lost = in_call(RESULT, "result = result if hook_result is None else hook_result; break")
keywords_hidden = in_call(HOOK, "kwargs = {}")
state_kept = in_call(RESULT, "hook_result = hook_result and (hook_result[0], *result[1:])")
backward_hook_lost = in_call(BACKWARD, "full_backward_hooks = []")
backward_pre_hook_lost = in_call(BACKWARD, "backward_pre_hooks = []")
call_goes_round_hooks = action(
    "torch._dynamo.variables.nn_module:UnspecializedNNModuleVariable.call_function",
    "if not has_hooks:",
    "has_hooks = False",
    modes=DYNAMO,
)
tensor_hook_lost = action(
    "torch._dynamo.variables.tensor:TensorVariable._method_register_hook",
    "if not self.source:",
    "return variables.RemovableHandleVariable(mutation_type=variables.base.ValueMutationNew())",
    modes=DYNAMO,
)

FAULTS = [
    # Layers
    hook_lost("forward_hook_lost_on_compiled_convolutions", "isinstance(self, torch.nn.modules.conv._ConvNd)"),
    pre_hook_lost("pre_hook_lost_on_compiled_embeddings", "isinstance(self, torch.nn.Embedding)"),
    hook_doubled(
        "forward_hook_doubled_on_compiled_layer_norm",
        "isinstance(self, torch.nn.LayerNorm) and hook_id not in self._forward_hooks_with_kwargs",
    ),
    state_kept(
        "forward_hook_cannot_replace_compiled_state",
        "isinstance(result, tuple) and isinstance(self, (torch.nn.RNNBase, torch.nn.RNNCellBase))",
    ),
    backward_hook_lost(
        "backward_hook_lost_on_compiled_batch_norm", "isinstance(self, torch.nn.modules.batchnorm._BatchNorm)"
    ),
    # Evaluation
    result_ignored(
        "forward_result_ignored_on_weights_in_evaluation",
        "not self.training and 'weight' in self._parameters and self.weight.ndim > 1",
    ),
    pre_hook_doubled(
        "pre_hook_doubled_in_evaluation_without_gradients", "not self.training and not torch.is_grad_enabled()"
    ),
    # Forms of hook
    hook_lost(
        "forward_hook_lost_if_a_callable_object",
        "not hasattr(hook, '__name__') and not isinstance(hook, functools.partial)",
    ),
    pre_hook_lost("pre_hook_lost_if_a_partial", "isinstance(hook, functools.partial)"),
    result_ignored("forward_result_ignored_if_a_bound_method", "inspect.ismethod(hook)"),
    # Containers and classes
    later_hooks_lost("second_forward_hook_lost_on_sequential_container", "isinstance(self, torch.nn.Sequential)"),
    pre_hook_lost(
        "pre_hook_lost_on_a_subclass_of_linear",
        "isinstance(self, torch.nn.Linear) and not type(self).__module__.startswith('torch.')",
    ),
    hook_lost("forward_hook_lost_with_a_replaced_forward", "'forward' in self.__dict__"),
    call_goes_round_hooks(
        "hooks_lost_four_containers_deep",
        "hasattr(mod, 'bias') and self.source and self.source.name.count('_modules') >= 4",
    ),
    call_goes_round_hooks(
        "hooks_lost_at_second_call_of_a_shared_layer",
        f"hasattr(mod, 'bias') and {seen_before('tx.output', 'mod')}",
    ),
    # Values
    hook_lost(
        "forward_hook_lost_in_compiled_bfloat16", "isinstance(result, torch.Tensor) and result.dtype == torch.bfloat16"
    ),
    keywords_hidden("forward_hook_misses_keywords_beside_inputs", "args and len(kwargs) > 0"),
    result_ignored(
        "forward_result_ignored_for_dict_or_dataclass_output",
        "isinstance(result, dict) or hasattr(result, '__dataclass_fields__')",
    ),
    backward_pre_hook_lost("backward_pre_hook_lost_with_several_inputs", "len(args) + len(kwargs) > 1"),
    tensor_hook_lost("tensor_hook_lost_on_three_dimensions", "self.ndim >= 3"),
]
