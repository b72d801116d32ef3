"""Edits to MindSpore's own hook machinery."""

from planting import edit

CELL = "mindspore.nn.cell:Cell"
BACKWARD = "mindspore.ops.operations._inner_ops:CellBackwardHook"
HANDLE = "mindspore.common.hook_handle:HookHandle"
SAVED = "mindspore:saved_tensors_hooks"

FAULTS = [
    edit("lone_backward_pre_hook_skipped", f"{CELL}.__call__", " or self._backward_pre_hook", ""),
    edit("lone_pre_hook_skipped", f"{CELL}.__call__", "self._forward_pre_hook or ", ""),
    edit(
        "pre_hook_keywords_merged",
        f"{CELL}._run_forward_pre_hook",
        "args, kwargs = ret",
        "args, kwargs = (ret[0], kwargs | ret[1])",
    ),
    edit(
        "pre_hook_list_is_spread",
        f"{CELL}._run_forward_pre_hook",
        "not isinstance(ret, tuple)",
        "not isinstance(ret, (tuple, list))",
    ),
    edit(
        "forward_hook_gets_inputs_reversed",
        f"{CELL}._run_forward_hook",
        "hook_fn(self, args, output)",
        "hook_fn(self, args[::-1], output)",
    ),
    edit(
        "forward_hook_arguments_swapped_with_kwargs", f"{CELL}._run_forward_hook", "kwargs, output)", "output, kwargs)"
    ),
    edit(
        "forward_hooks_skipped_while_differentiating",
        f"{CELL}._run_construct",
        "if self._forward_hook:",
        "if not _pynative_executor.requires_grad():",
    ),
    edit("always_call_repeated", f"{CELL}._run_forward_hook", "called_always_called_hook_set.add(hook_id)", "pass"),
    edit(
        "always_call_for_every_hook", f"{CELL}._run_construct", "hook_id in self._forward_hook_always_called and ", ""
    ),
    edit("forward_prepend_ignored", f"{CELL}.register_forward_hook", "last=False", "last=True"),
    edit("pre_hook_prepend_ignored", f"{CELL}.register_forward_pre_hook", "last=False", "last=True"),
    edit(
        "handle_ids_reused",
        f"{HANDLE}.__init__",
        "self.handle_id = HookHandle.unique_id",
        "self.handle_id = len(hook_dict)",
    ),
    edit("removal_clears_all_options", f"{HANDLE}.remove", "del extra_dict[self.handle_id]", "extra_dict.clear()"),
    edit(
        "backward_arguments_swapped",
        f"{BACKWARD}.register_backward_hook",
        "backward_hook_grad_input, self.grad_output)",
        "self.grad_output, backward_hook_grad_input)",
    ),
    edit(
        "backward_hooks_not_chained",
        f"{BACKWARD}.register_backward_hook",
        "hook(self.cell, backward_hook_grad_input,",
        "hook(self.cell, grad,",
    ),
    edit("backward_observer_ends_the_chain", f"{BACKWARD}.register_backward_hook", "continue", "break"),
    edit(
        "backward_pre_hooks_not_chained",
        f"{BACKWARD}.register_backward_pre_hook",
        "hook(self.cell, backward_pre_hook_grad)",
        "hook(self.cell, grad)",
    ),
    edit(
        "graph_forward_hooks_not_chained",
        f"{CELL}._jit_forward_hook",
        "fn(self, inputs, forward_hook_output)",
        "fn(self, inputs, output)",
        modes=("graph",),
    ),
    edit(
        "graph_pre_hooks_not_chained",
        f"{CELL}._jit_forward_pre_hook",
        "fn(self, forward_pre_hook_inputs)",
        "fn(self, inputs)",
        modes=("ast",),
    ),
    edit(
        "graph_backward_hooks_not_chained",
        f"{CELL}._jit_backward_hook",
        "fn(self, backward_hook_input,",
        "fn(self, (grad_input,),",
        modes=("graph",),
    ),
    edit(
        "graph_backward_pre_result_ignored",
        f"{CELL}._jit_backward_pre_hook",
        "new_grad_output = output",
        "pass",
        modes=("ast",),
    ),
    edit(
        "exported_forward_result_ignored",
        f"{CELL}._jit_forward_hook",
        "forward_hook_output = ret",
        "pass",
        modes=("mindir",),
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
        f"{CELL}.state_dict",
        "hook(self, destination, prefix,",
        "hook(self, destination, '',",
    ),
]
