"""Edits to Jittor's own hook machinery."""

from planting import edit

MODULE = "jittor:Module"
CALL = "jittor:Module.__hooked_call__"

FAULTS = [
    edit("pre_hook_keywords_ignored", CALL, "args, kw = args_kw_result", "args = args_kw_result[0]"),
    edit(
        "pre_hook_keywords_merged",
        CALL,
        "args, kw = args_kw_result",
        "args, kw = (args_kw_result[0], kw | args_kw_result[1])",
    ),
    edit(
        "pre_hook_skipped_without_inputs", CALL, "hasattr(self, '__fhook2__')", "hasattr(self, '__fhook2__') and args"
    ),
    edit(
        "forward_hook_gets_inputs_reversed",
        CALL,
        "self.__fhook__(self, args, ret)",
        "self.__fhook__(self, args[::-1], ret)",
    ),
    edit("forward_result_ignored_with_keywords", CALL, "res is not None", "res is not None and not kw"),
    edit(
        "forward_hook_skipped_without_gradients",
        CALL,
        "hasattr(self, '__fhook__')",
        "hasattr(self, '__fhook__') and not jt.flags.no_grad",
    ),
    edit(
        "forward_hook_skipped_when_frozen",
        CALL,
        "hasattr(self, '__fhook__')",
        "hasattr(self, '__fhook__') and getattr(self, '_requires_grad', True)",
    ),
    edit("several_outputs_not_hooked", CALL, "ret = grad_hooker(ret, self.__bohook__)", "pass"),
    edit("freezing_ignored", CALL, "not self._requires_grad", "False"),
    edit("unfreezing_ignored", CALL, "not self._requires_grad", "True"),
    edit(
        "removal_takes_the_pre_hook_too",
        f"{MODULE}.remove_forward_hook",
        "delattr(self, '__fhook__')",
        "delattr(self, '__fhook__')\nself.remove_pre_forward_hook()",
    ),
    edit("forward_removal_does_nothing", f"{MODULE}.remove_forward_hook", "delattr(self, '__fhook__')", "pass"),
    edit("pre_hook_removal_does_nothing", f"{MODULE}.remove_pre_forward_hook", "delattr(self, '__fhook2__')", "pass"),
    edit("second_removal_raises", f"{MODULE}.remove_forward_hook", "hasattr(self, '__fhook__')", "True"),
    edit(
        "backward_removal_keeps_the_hook", f"{MODULE}.remove_backward_hook", "self.remove_input_backward_hook()", "pass"
    ),
    edit(
        "output_backward_removal_does_nothing",
        f"{MODULE}.remove_output_backward_hook",
        "delattr(self, '__bohook__')",
        "pass",
    ),
    edit(
        "first_hook_wins",
        f"{MODULE}.register_forward_hook",
        "self.__fhook__ = func",
        "self.__fhook__ = getattr(self, '__fhook__', func)",
    ),
    edit(
        "backward_arguments_swapped",
        f"{MODULE}.register_backward_hook",
        "grad_input, _grad_output)",
        "_grad_output, grad_input)",
    ),
    edit(
        "output_gradient_stale",
        f"{MODULE}.register_backward_hook",
        "_grad_output = grad_output",
        "_grad_output = _grad_output or grad_output",
    ),
    edit(
        "only_first_gradient_replaced",
        "jittor:GradHooker.grad",
        "grad_input = ret",
        "grad_input = (ret[0], *grad_input[1:])",
    ),
    edit("tensor_hook_result_added", "jittor:register_hook", "return (g,)", "return (g + grads[0],)"),
    edit("tensor_hook_not_in_place", "jittor:register_hook", "v.swap(hooker(v)[0])", "v = hooker(v)[0]"),
]
