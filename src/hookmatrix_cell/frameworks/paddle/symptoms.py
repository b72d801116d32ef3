"""How Paddle's known causes show in a comparison with eager mode. Those that raise are found by their messages."""

from hookmatrix_cell.frameworks.base.symptoms import WRONG, Symptom
from hookmatrix_cell.protocol.hook_kinds import Hook

SYMPTOMS = (
    Symptom(cause="static-program-keeps-old-hooks", states=WRONG, modes=["ast"], changed_later=True),
    Symptom(
        cause="hook-runs-only-while-tracing",
        states=WRONG,
        modes=["ast", "saved"],
        kinds=[Hook.FORWARD_PRE, Hook.FORWARD],
        only_in_record=True,
    ),
)
