"""What is known of torch without importing it."""

from hookmatrix_cell.protocol.capabilities import Capability
from hookmatrix_cell.protocol.hook_kinds import Hook
from hookmatrix_cell.protocol.modes import EAGER_MODE, Family, Mode
from hookmatrix_cell.protocol.spec import NO_HF32, NO_TF32, Spec

_NPU_GRAPH_REPLAY = "torch_npu.npu.graphs:NPUGraph.replay"

SPEC = Spec(
    name="torch",
    adapter="hookmatrix_cell.frameworks.torch.adapter:TorchAdapter",
    source="hookmatrix_cell.frameworks.torch.source:TorchSyntax",
    modes=(
        EAGER_MODE,
        Mode(
            name="aot_eager",
            family=Family.COMPILED,
            api="torch.compile",
            arguments={"backend": "aot_eager"},
            is_quick=True,
            keeps_side_effects=True,
        ),
        Mode(name="inductor", family=Family.COMPILED, api="torch.compile", arguments={"backend": "inductor"}),
        Mode(
            name="fullgraph",
            family=Family.COMPILED,
            api="torch.compile",
            arguments={"backend": "aot_eager"},
            settings={"fullgraph": True},
            lacks=frozenset({Capability.GRAPH_BREAKS}),
        ),
        Mode(
            name="compiled_autograd",
            family=Family.COMPILED,
            api="compiled_autograd",
            arguments={"backend": "aot_eager"},
            settings={"dynamic": False},  # no case varies a size
            lacks=frozenset({Capability.FORWARD_PASS, Capability.GRAPH_BREAKS}),
            keeps_side_effects=True,
        ),
        # The proof of these is a function that must be called.
        Mode(
            name="reduce_overhead",
            family=Family.COMPILED,
            api="torch.compile",
            arguments={"backend": "inductor", "mode": "reduce-overhead"},
            like="inductor",
            devices=("cuda",),
            proof="torch.cuda.graphs:CUDAGraph.replay",
            reuses_outputs=True,
        ),
        Mode(
            name="npu",
            family=Family.COMPILED,
            api="torch.compile",
            arguments={"backend": "npu"},
            like="aot_eager",
            devices=("npu",),
            proof="torchair.npu_fx_compiler:_CompiledFxGraph.__call__",  # a build without torchair runs eagerly
        ),
        Mode(
            name="npugraphs",
            family=Family.COMPILED,
            api="torch.compile",
            arguments={"backend": "npugraphs"},
            like="aot_eager",
            devices=("npu",),
            proof=_NPU_GRAPH_REPLAY,
            reuses_outputs=True,
        ),
        Mode(
            name="npugraph_ex",
            family=Family.COMPILED,
            api="torch.compile",
            arguments={"backend": "npugraph_ex"},
            like="aot_eager",
            devices=("npu",),
            proof=_NPU_GRAPH_REPLAY,
            reuses_outputs=True,
        ),
        Mode(name="export", family=Family.SAVED, api="torch.export"),
        Mode(name="strict_export", family=Family.SAVED, api="torch.export", arguments={"strict": True}, like="export"),
        Mode(name="aot_inductor", family=Family.SAVED, api="AOTInductor", like="export", is_slow=True),
        # A class that TorchScript failed to compile stays half defined, and is found again for a module like it.
        Mode(name="script", family=Family.SAVED, api="torch.jit.script", needs_new_process=True),
        # The check runs the model again without gradients, in which no tensor can be hooked.
        Mode(name="trace", family=Family.SAVED, api="torch.jit.trace", settings={"check_trace": False}),
    ),
    hooks=frozenset(Hook) - {Hook.OPERATOR},
    hook_names={Hook.BACKWARD_PRE: "register_full_backward_pre_hook"},
    device_settings={
        "cuda": NO_TF32,
        "npu": {**NO_HF32, "TORCH_NPU_FALLBACK_CPU_DISABLE": 1},
        "xpu": {"PYTORCH_ENABLE_XPU_FALLBACK": 0},
        "mps": {"PYTORCH_ENABLE_MPS_FALLBACK": 0},
    },
    plugins=("torch-npu",),
    lazy_imports=("torch._dynamo", "torch._functorch.aot_autograd"),
)
