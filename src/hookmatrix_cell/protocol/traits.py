"""The words of triggers and signs. Each names something that can hold for a hook of a generated program."""

from __future__ import annotations

from hookmatrix_cell.protocol.hook_kinds import BY_TRAIT

KINDS = {trait: f"It is registered with `{kind.value}`." for trait, kind in BY_TRAIT.items()}
KINDS["saved_tensors"] = "It is a pair of saved-tensor hooks."

OF_THE_HOOK = {
    "global": "It is registered for all modules.",
    "prepend": "It is registered with that option.",
    "with_kwargs": "It is registered with that option.",
    "always_call": "It is registered with that option.",
    "one_of_several": "Its module or tensor has another hook of the same kind, or a global one runs beside it.",
    "replaces": "It gives a new value.",
    "returns_none": "It returns None.",
    "returns_bare": "It is a pre-hook that returns a tensor, not a tuple.",
    "uses_weight": "It computes with its module's weight.",
    "records": "It appends to a Python list.",
    "changes_hooks": "It adds or removes a hook.",
    "added_by_hook": "Another hook registers it.",
    "added_after_use": "It is put on a tensor that an operation has already used.",
    "added_in_compiled_code": "Compiled code registers it.",
    "added_after_compiling": "It is registered after the model has run compiled.",
    "added_while_running": "It is registered while the hooks of its own list run.",
    "removed": "It is removed.",
    "removed_twice": "It is removed again.",
    "removed_in_compiled_code": "Compiled code removes it.",
    "removed_after_compiling": "It is removed after the model has run compiled.",
    "removed_while_running": "It is removed while the hooks of its own list run.",
}

OF_ITS_MODULE = {
    "on_module": "It hangs on a module.",
    "on_custom_module": "The module defines its own gradient.",
    "in_sequential": "The module is a member of a sequential container.",
    "copied": "The module or weight is copied, or is a copy.",
    "called_before": "The module is called more than once.",
    "called_again": "The module is called more than once in one call of the model.",
    "keyword_call": "The module is called with a keyword argument.",
    "several_inputs": "The module takes two positional tensors.",
    "several_outputs": "The module gives two tensors.",
    "list_output": "The module gives a list.",
    "dict_output": "The module gives a dict.",
    "input_without_gradient": "One of the module's inputs needs no gradient.",
    "unused_input": "The module has a backward hook, and no gradient reaches one of its inputs.",
    "unused_output": "The module has a backward hook, and no gradient comes to one of its outputs.",
    "edge_changed_in_place": "The module has a backward hook, and an input or output is changed in place.",
    "recomputed": "The module is called, or the tensor is hooked, in a recomputation.",
    "compiled": "The module is called in compiled code.",
    "on_compiled_root": "The module is the one that was compiled.",
    "on_compiled_child": "The module is held by the one that was compiled.",
    "module_has_forward_pre": "The module has such a hook, this one or another.",
    "module_has_forward": "The module has such a hook, this one or another.",
    "module_has_backward_pre": "The module has such a hook, this one or another.",
    "module_has_backward": "The module has such a hook, this one or another.",
    "module_has_gradient_hook": "The module has a backward hook or a backward pre-hook.",
}

OF_ITS_TENSOR = {
    "on_leaf": "The tensor is an input or a weight.",
    "on_weight": "The tensor is a weight.",
    "on_view": "The tensor is a view.",
    "has_view": "A view is taken of the tensor.",
    "on_callers_tensor": "The tensor was made outside the function that hooks it.",
    "passed_through": "A module returns the tensor just as it was given it.",
    "on_custom_output": "The tensor is the result of a custom gradient function.",
    "on_recomputed_output": "The tensor is the result of a recomputation.",
    "changed_directly": "The tensor itself is changed in place later.",
    "alias_changed_in_place": "The tensor has an alias, and one of the two is changed in place later.",
    "after_alias_changed": "The tensor has an alias, and one of the two was changed in place earlier.",
    "made_in_compiled_code": "Compiled code computes the tensor.",
    "used_in_compiled_code": "Compiled code uses the tensor.",
    "on_compiled_input": "The tensor is an argument of the compiled model.",
    "on_compiled_output": "The compiled model returns the tensor.",
}

OF_THE_PROGRAM = {
    "by_backward": "A pass stores its gradients.",
    "by_twice": "A graph is differentiated twice over.",
    "by_grad": "A pass uses the functional gradient.",
    "by_transform": "A pass uses a function transform.",
    "by_second_order": "A pass takes a second derivative.",
    "functional_gradient": "A pass returns its gradients: by_grad, by_transform or by_second_order.",
    "transposition": "A tensor is transposed.",
    "no_grad": "Some code runs with gradients off.",
    "inference": "Some code runs in inference mode.",
    "autocast": "Some code runs under autocast.",
    "under_saved_tensor_hooks": "Some code runs under saved-tensor hooks.",
    "recomputation": "A module is recomputed.",
    "reentrant_recomputation": "A module is recomputed in the reentrant way.",
    "custom_gradient": "A custom gradient function is used.",
    "in_place": "A tensor is changed in place.",
    "alias_changed": "A view, or a tensor that has one, is changed in place.",
    "some_module_has_gradient_hook": "A module with a backward hook or a backward pre-hook is called.",
    "exception": "An exception passes through a hooked module.",
    "tied": "A module or a weight is held twice.",
    "freezing": "A weight is frozen or thawed.",
    "train": "A module is switched to training.",
    "eval": "A module is switched to evaluation.",
    "conversion": "A module is converted to the dtype that it has.",
    "buffer": "A module gains a buffer.",
    "pruning": "Pruning is put on a weight and taken off.",
    "parametrization": "A parametrization is put on a weight and taken off.",
    "set_grad": "A cell is told to need gradients.",
    "optimizer_reload": "An optimiser loads its own state.",
    "anomaly_mode": "Some code runs in anomaly mode.",
    "forward_mode": "Some code runs with forward-mode differentiation on.",
    "thread": "A model is called in another thread.",
    "functional_call": "A model is called through the functional API.",
    "deep_copy": "A model is deep-copied.",
    "pickle": "A model is pickled.",
    "second_instance_compiled": "Two instances of one class run compiled.",
    "graph_break": "Compiled code has an explicit graph break.",
}

CURRENT = KINDS | OF_THE_HOOK | OF_ITS_MODULE | OF_ITS_TENSOR | OF_THE_PROGRAM

RETIRED = (
    *("added_in_module", "after_in_place", "also_run_eagerly", "changed_in_place", "compiled_function"),
    *("compiled_module", "on_built_in", "on_input", "optimizer_step", "output_without_gradient", "raises"),
    *("reentrant", "removed_by_hook", "repeated_output", "returns_its_input", "shared", "state_loaded"),
    *("used_in_recomputation", "used_twice", "view_is_compiled_output", "without_gradients"),
)
"""Stored files may name these. No hook has them, so such a trigger leaves nothing out: without the word it would be
wider than its author meant."""

TRAITS = (*CURRENT, *RETIRED)
"""What a trigger may name."""
