"""Trying one program in one mode."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from hookmatrix_cell.hunt.execution import Execution
from hookmatrix_cell.hunt.steering import Known, Trigger, matching
from hookmatrix_cell.hunt.symptoms import symptom_of
from hookmatrix_cell.hunt.worker import Worker
from hookmatrix_cell.programs.model import Program
from hookmatrix_cell.programs.reference.prediction import Prediction, predict
from hookmatrix_cell.programs.reference.run import NoRightAnswer
from hookmatrix_cell.programs.scripts import Symptom
from hookmatrix_cell.programs.syntax import Syntax
from hookmatrix_cell.programs.writer import write


class HuntError(Exception):
    """The hunt can say nothing of this device or mode. The message gives the cause and the next step."""


class NotCompiled(Exception):
    """The framework ran the program without any compiled graph, so the run says nothing of the mode."""


@dataclass(frozen=True, kw_only=True)
class Failure:
    program: Program
    prediction: Prediction
    symptom: Symptom


@dataclass(frozen=True, kw_only=True)
class ModeRunner:
    """All that it takes to try programs in one mode."""

    syntax: Syntax
    worker: Worker
    recheck_worker: Worker
    """For programs that are known to fail. They would spoil the main process, or end it before a slow fault shows."""
    triggers: Sequence[Trigger]
    known: Sequence[Known] = ()
    """The entries that may explain a finding."""

    @property
    def framework_seconds(self) -> float:
        return self.worker.framework_seconds + self.recheck_worker.framework_seconds

    def predict(self, program: Program) -> Prediction:
        return predict(program, self.syntax.semantics)

    def run(self, program: Program, prediction: Prediction) -> Failure | None:
        """Raises NotCompiled and HuntError."""
        (execution,) = self.execute([program])
        return self.judge(program, prediction, execution)

    def execute(self, programs: Sequence[Program]) -> list[Execution]:
        """The executions end with the first that is cut short."""
        if not programs:
            return []
        return self.worker.run([write(program, self.syntax).text() for program in programs], self.syntax)

    def judge(self, program: Program, prediction: Prediction, execution: Execution) -> Failure | None:
        """Raises NotCompiled and HuntError."""
        if execution.wrong_device:
            raise HuntError(
                f"a tensor lay on {execution.wrong_device}, not on {self.syntax.device}; "
                "run the hook suite in this cell to see which operations fall back"
            )
        symptom = symptom_of(program, prediction, execution)
        if symptom:
            return Failure(program=program, prediction=prediction, symptom=symptom)
        if not self.syntax.is_eager and not execution.compiled:
            raise NotCompiled
        return None

    def failure_of(self, program: Program, *, needs_a_hook: bool) -> Failure | None:
        """The failure of a program, unless it is not valid or a trigger leaves it out."""
        try:
            prediction = self.predict(program)
            if matching(self.triggers, prediction.traits) or (needs_a_hook and not prediction.exercises_a_hook):
                return None
            return self.run(program, prediction)
        except (NoRightAnswer, NotCompiled):
            return None
