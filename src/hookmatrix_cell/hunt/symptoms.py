"""How a framework's run departs from the reference."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from hookmatrix_cell.hunt.execution import Execution
from hookmatrix_cell.programs.model import Program
from hookmatrix_cell.programs.reference.prediction import ZEROS, Prediction, comparable_log

_MESSAGE_SIZE = 200
# Several numbers in a row count as one, since a printed tensor's spacing depends on its values.
_NAMES_AND_NUMBERS = re.compile(r"\S*\d\S*(?:\s+\S*\d\S*)*|'[^']*'|\"[^\"]*\"")


@dataclass(frozen=True, kw_only=True)
class Symptom:
    """Two symptoms are equal if they could be the same defect in two programs."""

    kind: str
    """`wrong`, `raises`, `crashes` or `hangs`."""
    exception: str | None = None
    pattern: str = ""
    """The start of the exception's message, without what changes from one program to the next."""
    message: str = field(default="", compare=False)
    label: str = field(default="", compare=False)
    """The first check that was wrong."""
    expected: Any = field(default=None, compare=False)
    observed: Any = field(default=None, compare=False)

    @property
    def what_was_expected(self) -> str:
        return f"{self._subject} = {self.expected}" if self.kind == "wrong" else "the program runs to its end"

    @property
    def what_came(self) -> str:
        if self.kind == "wrong":
            return f"{self._subject} = {self.observed}"
        if self.kind == "raises":
            return f"{self.exception}: {self.message}"
        return self.message

    @property
    def _subject(self) -> str:
        return self.label.partition(" at check ")[0]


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
        message = _cause(execution.message)
        pattern = _NAMES_AND_NUMBERS.sub("_", message)[:60]
        return Symptom(kind="raises", exception=execution.exception, pattern=pattern, message=message)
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


def _cause(message: str) -> str:
    """The line of an exception's message that says what went wrong."""
    lines = [line.strip() for line in message.splitlines() if re.search(r"\w", line)]
    if not lines:
        return ""
    # Paddle puts a heading and a traceback first, and the error last.
    if lines[0] in {"In transformed code:", "In user code:", "(External)"}:
        errors = [line for line in lines if re.match(r"\w*(Error|Exception)\b", line)]
        return (errors or lines)[-1][:_MESSAGE_SIZE]
    return lines[0][:_MESSAGE_SIZE]
