"""Edits to Paddle that need a hook and something else."""

from combined import IN_A_THREAD, called_from, meeting

CALL = "paddle.nn.layer.layers:Layer._dygraph_call_func"


def unless(old):
    """A maker of faults that empty this loop over a layer's hooks in some circumstance."""

    def fault(topic, name, circumstance):
        return meeting(topic, name, CALL, f"in {old}:", f"in (() if {circumstance} else {old}):")

    return fault


pre_hooks_skipped = unless("self._forward_pre_hooks.items()")
forward_hooks_skipped = unless("self._forward_post_hooks.items()")

FAULTS = [
    pre_hooks_skipped("combinations", "pre_hook_lost_beside_always_call", "self._forward_post_hooks_always_called"),
    forward_hooks_skipped("layers", "forward_hook_lost_on_recurrent_layers", "isinstance(self, paddle.nn.LSTM)"),
    meeting(
        "layers",
        "attention_goes_round_its_projection",
        "paddle.nn:MultiHeadAttention.forward",
        "self.out_proj(",
        "self.out_proj.forward(",
    ),
    meeting(
        "installed_hooks",
        "removing_weight_norm_takes_every_pre_hook",
        "paddle.nn.utils:remove_weight_norm",
        "del layer._forward_pre_hooks[k]",
        "layer._forward_pre_hooks.clear()",
    ),
    pre_hooks_skipped(
        "recomputed_parts",
        "keyword_hook_lost_in_recomputation",
        f"self._forward_pre_hooks_with_kwargs_flag and {called_from('backward')}",
    ),
    forward_hooks_skipped("differentiation", "forward_hook_lost_in_a_thread", f"{IN_A_THREAD} and self.parameters()"),
    meeting(
        "distributed",
        "replica_goes_round_its_model",
        "paddle:DataParallel.forward",
        "self._layers(*inputs",
        "self._layers.forward(*inputs",
    ),
]
