"""How a framework's run departs from the reference."""

from __future__ import annotations

from typing import Any

from hookmatrix_cell.hunt.execution import Execution
from hookmatrix_cell.programs.model import Program
from hookmatrix_cell.programs.reference.prediction import ZEROS, Prediction, comparable_log
from hookmatrix_cell.programs.scripts import Symptom


def symptom_of(program: Program, prediction: Prediction, execution: Execution) -> Symptom | None:
    if execution.hung:
        return Symptom(kind="hangs", message="the process hangs")
    if execution.signal:
        return Symptom(kind="crashes", message=f"the process dies of {execution.signal}")

    checks = _comparable_checks(program, prediction, execution)
    for label, expected in prediction.checks.items():
        if label not in checks and execution.exception:
            break
        observed = checks.get(label, "nothing")
        if observed != expected:
            return Symptom(kind="wrong", label=label, expected=expected, observed=observed)

    if execution.exception:
        return Symptom.of_error(execution.exception, execution.message)
    return None


def _comparable_checks(program: Program, prediction: Prediction, execution: Execution) -> dict[str, Any]:
    """The observed values that have one right answer, in the form in which it gives them."""
    kinds = {hook.log: hook.kind for hook in program.hooks}
    checks = {}
    for label, observed in execution.checks.items():
        if label not in prediction.checks:
            continue
        if label in kinds:
            observed = comparable_log(observed, kinds[label])
        elif observed is None and label.startswith("gradient") and prediction.checks[label] == ZEROS:
            observed = ZEROS
        checks[label] = observed
    return checks
