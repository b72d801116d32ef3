"""How Jittor's known causes show in a comparison with eager mode. Those that raise are found by their messages."""

from hookmatrix_cell.frameworks.base.symptoms import WRONG, Symptom
from hookmatrix_cell.protocol.hook_kinds import Hook
from hookmatrix_cell.protocol.hook_table import HookState

SYMPTOMS = (
    Symptom(cause="register-hook-swaps-the-var", states=[HookState.NEVER_FIRES], kinds=[Hook.TENSOR]),
    Symptom(cause="one-hook-of-each-kind", states=[HookState.NEVER_FIRES], has_successor=True),
    Symptom(
        cause="backward-hook-is-a-closure", states=[*WRONG, HookState.RAISES], under="copying", kinds=[Hook.BACKWARD]
    ),
)
