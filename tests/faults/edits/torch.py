"""Edits to torch's own hook machinery."""

from planting import edit

MODULE = "torch.nn.modules.module:Module"
CALL = "torch.nn.modules.module:Module._call_impl"
BACKWARD = "torch.utils.hooks:BackwardHook"
SAVED = "torch.autograd.graph:saved_tensors_hooks"

FAULTS = [
    edit(
        "lone_backward_pre_hook_skipped",
        CALL,
        "self._backward_hooks or self._backward_pre_hooks or",
        "self._backward_hooks or",
    ),
    edit("lone_global_pre_hook_skipped", CALL, " or _global_forward_pre_hooks):", "):"),
    edit(
        "local_pre_hooks_before_global",
        CALL,
        "*_global_forward_pre_hooks.items(), *self._forward_pre_hooks.items()",
        "*self._forward_pre_hooks.items(), *_global_forward_pre_hooks.items()",
    ),
    edit(
        "local_forward_hooks_before_global",
        CALL,
        "*_global_forward_hooks.items(), *self._forward_hooks.items()",
        "*self._forward_hooks.items(), *_global_forward_hooks.items()",
    ),
    edit(
        "pre_hook_keywords_merged",
        CALL,
        "args, kwargs = args_kwargs_result",
        "args, kwargs = (args_kwargs_result[0], kwargs | args_kwargs_result[1])",
    ),
    edit("pre_hook_gets_a_copy_of_keywords", CALL, "hook(self, args, kwargs)", "hook(self, args, dict(kwargs))"),
    edit("pre_hook_list_is_spread", CALL, "isinstance(args_result, tuple)", "isinstance(args_result, (tuple, list))"),
    edit(
        "pre_hook_empty_result_ignored",
        CALL,
        "args_result is not None",
        "args_result is not None and args_result != ()",
    ),
    edit("forward_hook_gets_inputs_as_a_list", CALL, "hook(self, args, result)", "hook(self, list(args), result)"),
    edit("forward_hook_gets_only_the_first_input", CALL, "hook(self, args, result)", "hook(self, args[:1], result)"),
    edit(
        "forward_hook_gets_a_copy",
        CALL,
        "hook(self, args, result)",
        "hook(self, args, result.clone() if torch.is_tensor(result) else result)",
    ),
    edit(
        "forward_hooks_skipped_without_gradients",
        CALL,
        "if _global_forward_hooks or self._forward_hooks:",
        "if torch.is_grad_enabled():",
    ),
    edit(
        "forward_hooks_skipped_for_none",
        CALL,
        "if _global_forward_hooks or self._forward_hooks:",
        "if result is not None:",
    ),
    edit(
        "forward_hooks_skipped_when_compiling",
        CALL,
        "if _global_forward_hooks or self._forward_hooks:",
        "if not torch.compiler.is_compiling():",
        modes=("aot_eager",),
    ),
    edit(
        "pre_hooks_skipped_when_tracing",
        CALL,
        "if _global_forward_pre_hooks or self._forward_pre_hooks:",
        "if not torch._C._get_tracing_state():",
        modes=("trace",),
    ),
    edit(
        "pre_hooks_skipped_when_exporting",
        CALL,
        "if _global_forward_pre_hooks or self._forward_pre_hooks:",
        "if not torch.compiler.is_exporting():",
        modes=("export",),
    ),
    edit("always_call_repeated", CALL, "called_always_called_hooks.add(hook_id)", "pass"),
    edit(
        "always_call_for_every_hook",
        CALL,
        "hook_id in self._forward_hooks_always_called and hook_id not in",
        "hook_id not in",
    ),
    edit(
        "global_always_call_ignored",
        CALL,
        "hook_id in _global_forward_hooks_always_called and hook_id not in",
        "False and hook_id not in",
    ),
    edit("plain_backward_hook_lost", CALL, "grad_fn.register_hook(_WrappedHook(hook, self))", "pass"),
    edit("forward_prepend_ignored", f"{MODULE}.register_forward_hook", "last=False", "last=True"),
    edit("pre_hook_prepend_ignored", f"{MODULE}.register_forward_pre_hook", "last=False", "last=True"),
    edit("backward_prepend_ignored", f"{MODULE}.register_full_backward_hook", "last=False", "last=True"),
    edit("backward_pre_prepend_ignored", f"{MODULE}.register_full_backward_pre_hook", "last=False", "last=True"),
    edit(
        "same_function_registered_once",
        f"{MODULE}.register_forward_hook",
        "self._forward_hooks[handle.id] = hook",
        "self._forward_hooks.update({} if hook in self._forward_hooks.values() else {handle.id: hook})",
    ),
    edit(
        "handle_ids_reused",
        "torch.utils.hooks:RemovableHandle.__init__",
        "self.id = RemovableHandle.next_id",
        "self.id = len(hooks_dict)",
    ),
    edit(
        "removal_clears_all_options",
        "torch.utils.hooks:RemovableHandle.remove",
        "del extra_dict[self.id]",
        "extra_dict.clear()",
    ),
    edit(
        "backward_arguments_swapped", f"{BACKWARD}._set_user_hook", "res, self.grad_outputs)", "self.grad_outputs, res)"
    ),
    edit("backward_length_unchecked", f"{BACKWARD}._set_user_hook", "len(out) != len(res)", "len(out) < len(res)"),
    edit("backward_observer_ends_the_chain", f"{BACKWARD}._set_user_hook", "continue", "break"),
    edit("backward_pre_observer_ends_the_chain", f"{BACKWARD}.setup_output_hook", "continue", "break"),
    edit(
        "weights_only_backward_hook_skipped",
        f"{BACKWARD}.setup_output_hook",
        "for user_hook in self.user_hooks",
        "for user_hook in ()",
    ),
    edit(
        "gradients_in_reverse_order", f"{BACKWARD}._pack_with_none", "zip(indices, values", "zip(indices[::-1], values"
    ),
    edit("hook_on_tensor_without_gradient_accepted", "torch:Tensor.register_hook", "not self.requires_grad", "False"),
    edit(
        "tensor_hook_replaces_earlier_ones",
        "torch:Tensor.register_hook",
        "handle = Rem",
        "self._backward_hooks.clear()\nhandle = Rem",
    ),
    edit(
        "pack_and_unpack_swapped",
        f"{SAVED}.__enter__",
        "self.pack_hook, self.unpack_hook",
        "self.unpack_hook, self.pack_hook",
    ),
    edit(
        "unpack_runs_twice",
        f"{SAVED}.__enter__",
        "self.unpack_hook",
        "lambda saved: [self.unpack_hook(saved), self.unpack_hook(saved)][1]",
    ),
    edit(
        "state_hook_gets_no_prefix",
        f"{MODULE}.state_dict",
        "hook(self, destination, prefix,",
        "hook(self, destination, '',",
    ),
    edit("state_pre_hook_gets_no_prefix", f"{MODULE}.state_dict", "hook(self, prefix,", "hook(self, '',"),
]
