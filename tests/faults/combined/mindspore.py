"""Edits to MindSpore that need a hook and something else."""

from combined import meeting

RUN = "mindspore.nn.cell:Cell._run_construct"


def unless(old):
    """A maker of faults that switch off this condition of `_run_construct` in some circumstance."""

    def fault(topic, name, circumstance):
        return meeting(topic, name, RUN, f"if {old}:", f"if {old} and not ({circumstance}):")

    return fault


pre_hooks_skipped = unless("self._forward_pre_hook")
forward_hooks_skipped = unless("self._forward_hook")
backward_pre_hooks_skipped = unless("self._backward_pre_hook")

FAULTS = [
    backward_pre_hooks_skipped("combinations", "backward_pre_hook_lost_beside_a_pre_hook", "self._forward_pre_hook"),
    pre_hooks_skipped("custom_gradients", "pre_hook_lost_with_bprop", "self.has_bprop"),
    pre_hooks_skipped("recomputed_parts", "pre_hook_lost_on_a_recomputed_cell", "self._recompute_cell is not None"),
    forward_hooks_skipped("differentiation", "forward_hook_lost_with_set_grad", "self.requires_grad"),
    pre_hooks_skipped("tensor_kinds", "pre_hook_lost_in_float16", "self.mixed_precision_type is not None"),
    backward_pre_hooks_skipped("layers", "backward_pre_hook_lost_on_convolutions", "hasattr(self, 'kernel_size')"),
]
