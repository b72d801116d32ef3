"""What is known of Jittor without importing it."""

from hookmatrix_cell.protocol.capabilities import Capability
from hookmatrix_cell.protocol.hook_kinds import Hook
from hookmatrix_cell.protocol.modes import EAGER, Family, Mode
from hookmatrix_cell.protocol.spec import NO_TF32, Spec

# Registering gives no handle: the module has a method that removes its hook of each kind.
REMOVERS = {
    Hook.FORWARD_PRE: "remove_pre_forward_hook",
    Hook.FORWARD: "remove_forward_hook",
    Hook.BACKWARD_PRE: "remove_output_backward_hook",
    Hook.BACKWARD: "remove_backward_hook",
    Hook.PLAIN_BACKWARD: "remove_backward_hook",
}

SPEC = Spec(
    name="jittor",
    adapter="hookmatrix_cell.frameworks.jittor.adapter:JittorAdapter",
    source="hookmatrix_cell.frameworks.jittor.source:JittorSyntax",
    modes=(
        # Each new mix of fused operations is compiled for seconds. Unfused, all eager cases share a few kernels.
        Mode(name=EAGER, family=Family.EAGER, settings={"no_fuse": 1}),
        Mode(name="fused", family=Family.COMPILED),
    ),
    hooks=frozenset({*REMOVERS, Hook.TENSOR}),
    hook_names={
        Hook.FORWARD_PRE: "register_pre_forward_hook",
        Hook.BACKWARD_PRE: "register_output_backward_hook",
        Hook.BACKWARD: "register_backward_hook",
    },
    capabilities=frozenset(
        {Capability.FORWARD_PASS, Capability.HARNESS_CALLS, Capability.ENABLING_GRADIENTS, Capability.WEIGHT_NORM}
    ),
    device_settings={"cuda": NO_TF32},
    may_fork=False,  # its import can start a pool of compilers, which a fork would wait on for ever
)
