"""How MindSpore's known causes show in a comparison with eager mode. Those that raise are found by their messages."""

from hookmatrix_cell.frameworks.base.symptoms import GRADIENT_HOOKS, WRONG, Symptom
from hookmatrix_cell.protocol.hook_kinds import Hook
from hookmatrix_cell.protocol.hook_table import HookState

_PARSED = ("ast", "graph", "mindir")
_ON_CELLS = (Hook.FORWARD_PRE, Hook.FORWARD, Hook.BACKWARD_PRE, Hook.BACKWARD)

SYMPTOMS = (
    Symptom(cause="bytecode-capture-drops-cell-hooks", states=WRONG, modes=["bytecode"], kinds=_ON_CELLS),
    Symptom(cause="export-drops-gradient-hooks", states=WRONG, modes=["mindir"], kinds=GRADIENT_HOOKS),
    Symptom(cause="export-drops-the-outermost-hooks", states=[HookState.LOST], modes=["mindir"], place="model"),
    Symptom(
        cause="graph-drops-hooks-in-a-sequential-cell",
        states=[HookState.LOST],
        modes=_PARSED,
        kinds=_ON_CELLS,
        place=r"SequentialCell\..*",
    ),
    Symptom(cause="graph-keeps-old-hooks", states=WRONG, modes=["ast", "graph"], changed_later=True),
    Symptom(cause="graph-loses-python-side-effects", states=WRONG, modes=_PARSED, only_in_record=True),
    Symptom(
        cause="graph-ignores-hook-options",
        states=[HookState.DIFFERS, HookState.DIFFERS_TOGETHER],
        modes=_PARSED,
        has_options=True,
    ),
)
