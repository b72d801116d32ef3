"""The planted faults that need two features, and which of them a generated program can show."""

import contextlib
import fnmatch
import functools

import catalogue

BEYOND_THE_GRAMMAR = {
    "layers other than Linear, ReLU and Sequential": [
        *("fast_path_*", "encoder_goes_round_*", "stack_goes_round_*", "attention_goes_round_*", "fusion_*", "lazy_*"),
        *("*_on_recurrent_layers", "*_on_convolutions", "*_on_embeddings", "*_on_normalisation"),
    ],
    "weight and spectral norm, which float32 rounds": ["removing_weight_norm_*", "removing_spectral_norm_*"],
    "other kinds of tensor and container": ["*_on_a_subclass", "*_sparse_gradients", "*_named_tuple", "*_in_float16"],
    "other ways to recompute": ["*_in_selective_recomputation", "*_on_a_recomputed_cell"],
    "Module.compile": ["*_on_a_compiled_module"],
    "a new parameter group, and loading by assignment": ["a_new_group_*", "*_with_assign"],
}

_held = contextlib.ExitStack()


def why_beyond_the_grammar(fault):
    if fault.on_ranks:
        return "several processes"
    for reason, patterns in BEYOND_THE_GRAMMAR.items():
        if any(fnmatch.fnmatch(fault.name, pattern) for pattern in patterns):
            return reason
    return None


@functools.cache
def plant(framework, name):
    """Plant a fault for the rest of this process."""
    (fault,) = [fault for fault in catalogue.group("combined", framework) if fault.name == name]
    _held.enter_context(fault.plant())
