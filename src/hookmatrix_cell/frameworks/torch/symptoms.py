"""How torch's known causes show in a comparison with eager mode. Those that raise are found by their messages."""

from hookmatrix_cell.frameworks.base.symptoms import GRADIENT_HOOKS, WRONG, Symptom
from hookmatrix_cell.protocol.hook_kinds import Hook
from hookmatrix_cell.protocol.hook_table import HookState

_SAVED = ("export", "script", "trace")

SYMPTOMS = (
    Symptom(
        cause="attention-never-calls-out-proj", states=[HookState.NEVER_FIRES], place=r"MultiheadAttention\.out_proj"
    ),
    Symptom(cause="sharding-bypasses-weight-hooks", states=[HookState.LOST], under="fsdp", kinds=[Hook.TENSOR]),
    Symptom(
        cause="torchscript-restricts-hook-signatures", states=[HookState.RAISES], message="^(Hook|Pre-hook) .* expected"
    ),
    Symptom(cause="saving-drops-gradient-hooks", states=WRONG, modes=_SAVED, kinds=GRADIENT_HOOKS),
    Symptom(cause="hook-runs-only-while-tracing", states=WRONG, modes=("export", "trace"), only_in_record=True),
    Symptom(
        cause="compiled-code-ignores-new-hooks",
        states=[HookState.LOST],
        modes=("aot_eager", "inductor", "fullgraph"),
        changed_later=True,
    ),
    Symptom(
        cause="global-hooks-see-the-compilers-modules",
        states=[HookState.DIFFERS],
        modes=("aot_eager", "inductor", "fullgraph", "compiled_autograd"),
        kinds=[Hook.GLOBAL_FORWARD_PRE, Hook.GLOBAL_FORWARD],
    ),
)
