"""What is known of MindSpore without importing it."""

from hookmatrix_cell.protocol.capabilities import Capability
from hookmatrix_cell.protocol.hook_kinds import Hook
from hookmatrix_cell.protocol.modes import EAGER_MODE, Family, Mode
from hookmatrix_cell.protocol.spec import ANY_CARD, NO_HF32, NO_TF32, USUAL_HOOKS, Spec

TARGETS = {"cpu": "CPU", "cuda": "GPU", "npu": "Ascend"}
_STATE_HOOKS = {Hook.STATE_DICT_PRE, Hook.STATE_DICT_POST, Hook.LOAD_PRE, Hook.LOAD_POST}

SPEC = Spec(
    name="mindspore",
    adapter="hookmatrix_cell.frameworks.mindspore.adapter:MindSporeAdapter",
    source="hookmatrix_cell.frameworks.mindspore.source:MindSporeSyntax",
    modes=(
        EAGER_MODE,
        Mode(name="ast", family=Family.COMPILED, api="jit", arguments={"capture_mode": "ast"}, is_quick=True),
        Mode(
            name="bytecode",
            family=Family.COMPILED,
            api="jit by bytecode",
            arguments={"capture_mode": "bytecode"},
            # After a graph break the rest would run eagerly, and its hooks would pass for compiled ones.
            settings={"fullgraph": True},
        ),
        Mode(name="graph", family=Family.COMPILED, api="GRAPH_MODE"),
        Mode(name="mindir", family=Family.SAVED, api="export"),
    ),
    hooks=USUAL_HOOKS | _STATE_HOOKS | {Hook.PLAIN_BACKWARD, Hook.OPERATOR},
    hook_names={
        Hook.BACKWARD: "register_backward_hook",
        Hook.GLOBAL_FORWARD_PRE: "register_cell_forward_pre_hook",
        Hook.GLOBAL_FORWARD: "register_cell_forward_hook",
        Hook.GLOBAL_BACKWARD_PRE: "register_cell_backward_pre_hook",
        Hook.GLOBAL_BACKWARD: "register_cell_backward_hook",
        Hook.GLOBAL_BUFFER: "register_cell_buffer_registration_hook",
        Hook.GLOBAL_PARAMETER: "register_cell_parameter_registration_hook",
        Hook.GLOBAL_CHILD: "register_cell_cell_registration_hook",
    },
    capabilities=frozenset(Capability)
    - {Capability.GRAPH_BREAKS, Capability.ENABLING_GRADIENTS, Capability.WEIGHT_NORM},
    device_settings={"cuda": NO_TF32, "npu": NO_HF32, ANY_CARD: {"MS_DISABLE_KERNEL_BACKOFF": 1}},
)
