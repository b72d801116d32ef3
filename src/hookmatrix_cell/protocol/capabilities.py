"""What a case may require of a framework or a mode, beside kinds of hook. Without it, the case does not exist there."""

from __future__ import annotations

import enum


class Capability(enum.Enum):
    FORWARD_PASS = "The mode covers the forward pass, and not only the backward pass."
    HARNESS_CALLS = "A model may call the harness."
    GRAPH_BREAKS = "A compiler may end its graph, run some code eagerly, and start another."
    HOOK_OPTIONS = "Registering a forward hook takes options, such as `with_kwargs` and `prepend`."
    LEAF_HOOKS = "A hook on an input or a weight can fire."
    UNUSED_OUTPUTS = "A module with a backward hook may have an output that the loss does not use."
    ENABLING_GRADIENTS = "Gradient recording can be switched on within a block that switches it off."
    RECOMPUTATION = "A module can be computed again in the backward pass."
    SCALAR_TENSORS = "A tensor may have no dimension."
    WEIGHT_NORM = "It has a weight norm that works through a pre-hook."
    THREADS = "It may be called from a second thread."
    RANKS = "Two ranks can meet without MPI."
