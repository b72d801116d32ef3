"""Edits to Paddle's own hook machinery."""

from planting import edit

LAYER = "paddle.nn.layer.layers:Layer"
CALL = "paddle.nn.layer.layers:Layer._dygraph_call_func"
HANDLE = "paddle.nn.layer.layers:HookRemoveHelper"
SAVED = "paddle.autograd:saved_tensors_hooks"

FAULTS = [
    edit("lone_pre_hook_skipped", f"{LAYER}.__call__", " and (not self._forward_pre_hooks)", ""),
    edit("lone_forward_hook_skipped", f"{LAYER}.__call__", " and (not self._forward_post_hooks)", ""),
    edit(
        "pre_hook_keywords_merged",
        CALL,
        "inputs, kwargs = args_kwargs_result",
        "inputs, kwargs = (args_kwargs_result[0], kwargs | args_kwargs_result[1])",
    ),
    edit(
        "pre_hook_gets_a_copy_of_keywords",
        CALL,
        "forward_pre_hook(self, inputs, kwargs)",
        "forward_pre_hook(self, inputs, dict(kwargs))",
    ),
    edit("pre_hook_list_is_spread", CALL, "isinstance(hook_result, tuple)", "isinstance(hook_result, (tuple, list))"),
    edit("pre_hook_drops_keywords", CALL, "inputs = hook_result", "inputs, kwargs = (hook_result, {})"),
    edit(
        "forward_hook_gets_inputs_reversed",
        CALL,
        "forward_post_hook(self, inputs, outputs)",
        "forward_post_hook(self, inputs[::-1], outputs)",
    ),
    edit(
        "forward_hook_result_detached",
        CALL,
        "outputs = hook_result",
        "outputs = hook_result.detach() if paddle.is_tensor(hook_result) else hook_result",
    ),
    edit(
        "forward_hooks_skipped_without_gradients",
        CALL,
        "in self._forward_post_hooks.items():",
        "in self._forward_post_hooks.items() if paddle.is_grad_enabled() else ():",
    ),
    edit(
        "forward_hooks_skipped_when_static",
        CALL,
        "in self._forward_post_hooks.items():",
        "in self._forward_post_hooks.items() if in_dygraph_mode() else ():",
        modes=("ast",),
    ),
    edit(
        "pre_hooks_skipped_when_saving",
        CALL,
        "in self._forward_pre_hooks.items():",
        "in self._forward_pre_hooks.items() if in_dygraph_mode() else ():",
        modes=("saved",),
    ),
    edit("pre_hook_result_ignored_under_sot", CALL, "inputs = hook_result", "pass", modes=("sot",)),
    edit("always_call_repeated", CALL, "called_always_called_hooks.add(hook_id)", "pass"),
    edit(
        "always_call_for_every_hook",
        CALL,
        "hook_id in self._forward_post_hooks_always_called and hook_id not in",
        "hook_id not in",
    ),
    edit("forward_prepend_ignored", f"{LAYER}.register_forward_post_hook", "last=False", "last=True"),
    edit("pre_hook_prepend_ignored", f"{LAYER}.register_forward_pre_hook", "last=False", "last=True"),
    edit(
        "handle_ids_reused",
        f"{HANDLE}.__init__",
        "self._hook_id = HookRemoveHelper.next_hook_id",
        "self._hook_id = len(hooks)",
    ),
    edit("removal_clears_all_options", f"{HANDLE}.remove", "del extra_hooks[self._hook_id]", "extra_hooks.clear()"),
    edit("state_hook_result_ignored", f"{LAYER}._state_dict_impl", "destination = hook_result", "pass"),
    edit(
        "state_hooks_of_children_skipped",
        f"{LAYER}._state_dict_impl",
        "if use_hook:",
        "if use_hook and not structured_name_prefix:",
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
        "unfreezing_does_nothing",
        f"{LAYER}.requires_grad_",
        "not requires_grad",
        "p.stop_gradient or not requires_grad",
    ),
]
