"""What is known of Paddle without importing it."""

from hookmatrix_cell.protocol.capabilities import Capability
from hookmatrix_cell.protocol.hook_kinds import Hook
from hookmatrix_cell.protocol.modes import EAGER_MODE, Family, Mode
from hookmatrix_cell.protocol.spec import ANY_CARD, NO_TF32, USUAL_HOOKS, Spec

SPEC = Spec(
    name="paddle",
    adapter="hookmatrix_cell.frameworks.paddle.adapter:PaddleAdapter",
    source="hookmatrix_cell.frameworks.paddle.source:PaddleSyntax",
    # Paddle numbers its symbols for the whole process, and their order decides that of some hooks. It also keeps
    # executors, failed traces and a count of code without a graph by address, which a later model may be given.
    modes=(
        EAGER_MODE,
        Mode(
            name="sot",
            family=Family.COMPILED,
            api="to_static",
            arguments={"full_graph": False},
            settings={"MIN_GRAPH_SIZE": 0},  # by default SOT runs a model of fewer than ten operations eagerly
            lacks=frozenset({Capability.HARNESS_CALLS}),
            is_quick=True,
            keeps_side_effects=True,
            needs_new_process=True,
        ),
        Mode(
            name="ast",
            family=Family.COMPILED,
            api="to_static",
            arguments={"full_graph": True},
            lacks=frozenset({Capability.GRAPH_BREAKS}),
            is_quick=True,
            needs_new_process=True,
        ),
        # CINN is the default back end of to_static. Wherever it cannot run, Paddle silently takes its usual kernels.
        Mode(
            name="cinn",
            family=Family.COMPILED,
            api="to_static",
            arguments={"full_graph": True, "backend": "CINN"},
            lacks=frozenset({Capability.GRAPH_BREAKS}),
            needs_new_process=True,
            like="ast",
            devices=("cuda",),
            proof="cinn_runtime.jit_kernel",  # an operation that the program must hold
        ),
        Mode(name="saved", family=Family.SAVED, api="jit.save", needs_new_process=True),
    ),
    hooks=USUAL_HOOKS - {Hook.BACKWARD_PRE, Hook.BACKWARD} | {Hook.POST_ACCUMULATE, Hook.STATE_DICT_POST},
    hook_names={
        Hook.FORWARD: "register_forward_post_hook",
        Hook.POST_ACCUMULATE: "_register_backward_hook",
        Hook.STATE_DICT_POST: "register_state_dict_hook",
    },
    device_settings={"cuda": NO_TF32, ANY_CARD: {"FLAGS_enable_api_kernel_fallback": 0}},
    plugins=("paddle-custom-npu",),
    lazy_imports=(
        *("paddle.jit.sot", "paddle.jit.dy2static.pir_partial_program", "asyncio"),
        # to_static looks through every submodule of NumPy.
        *(f"numpy.{name}" for name in ("char", "ctypeslib", "f2py", "fft", "ma", "polynomial", "random", "testing")),
    ),
)
