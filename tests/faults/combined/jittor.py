"""Edits to Jittor that need a hook and something else."""

from combined import meeting

CALL = "jittor:Module.__hooked_call__"


def unless(attribute):
    """A maker of faults that hide this hook of a module in some circumstance."""

    def fault(topic, name, circumstance):
        old = f"hasattr(self, '{attribute}')"
        return meeting(topic, name, CALL, f"if {old}:", f"if {old} and not ({circumstance}):")

    return fault


pre_hook_skipped = unless("__fhook2__")
forward_hook_skipped = unless("__fhook__")
backward_pre_hook_skipped = unless("__bohook__")

FAULTS = [
    backward_pre_hook_skipped(
        "combinations", "backward_pre_hook_lost_beside_a_pre_hook", "hasattr(self, '__fhook2__')"
    ),
    forward_hook_skipped("layers", "forward_hook_lost_on_normalisation", "hasattr(self, 'eps')"),
    pre_hook_skipped("transformations", "pre_hook_lost_on_containers", "hasattr(self, 'layers')"),
]
