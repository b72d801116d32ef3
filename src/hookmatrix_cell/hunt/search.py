"""A hunt in one mode: draw programs, steer round what is known, run the rest, and hand failures to triage."""

from __future__ import annotations

import dataclasses
import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from hookmatrix_cell.hunt.execution import Execution
from hookmatrix_cell.hunt.mode_runner import HuntError, ModeRunner, NotCompiled
from hookmatrix_cell.hunt.steering import Trigger, matching
from hookmatrix_cell.hunt.triage import Triage
from hookmatrix_cell.hunt.worker import peak_megabytes
from hookmatrix_cell.programs import model
from hookmatrix_cell.programs.generation import numbered_program
from hookmatrix_cell.programs.model import Program
from hookmatrix_cell.programs.reference.prediction import Prediction
from hookmatrix_cell.programs.reference.run import NoRightAnswer
from hookmatrix_cell.protocol.hunt import Finding, HuntReport, LeftOut

_RUNS_PER_RECHECK = 20
_PROGRESS_SECONDS = 1.0


@dataclasses.dataclass(frozen=True)
class _Drawn:
    number: int
    program: Program
    prediction: Prediction | None = None
    """None if the program would show nothing."""
    triggers: Sequence[Trigger] = ()

    @property
    def is_to_run(self) -> bool:
        return self.prediction is not None and not self.triggers


class Search:
    def __init__(self, runner: ModeRunner, triage: Triage, seed: int) -> None:
        self.runner = runner
        self.triage = triage
        self.seed = seed
        self.features = runner.syntax.features
        self.counts: Counter[str] = Counter()
        self.left_out: Counter[Trigger] = Counter()
        self.rechecked: Counter[Trigger] = Counter()
        self.rechecked_and_right: Counter[Trigger] = Counter()
        self.failures: Counter[Finding] = Counter()
        self.started = time.monotonic()
        self.cpu_at_start = time.process_time()
        self.framework_cpu_at_start = runner.framework_seconds

    def run(
        self,
        numbers: Iterator[int],
        *,
        is_done: Callable[[int, int], bool],
        on_finding: Callable[[Finding], None],
        on_progress: Callable[[HuntReport], None],
    ) -> HuntReport:
        """Try the programs with these endless numbers until `is_done`, which is told how many were drawn and ran."""
        self._check_control()
        next_progress = 0.0
        for drawn, execution in self._draw_and_execute(numbers, is_done):
            finding = self._account_for(drawn, execution)
            if finding:
                on_finding(finding)
            if time.monotonic() > next_progress:
                on_progress(self.report())
                next_progress = time.monotonic() + _PROGRESS_SECONDS
        return self.report()

    def _check_control(self) -> None:
        """A model with no hook must work in this mode, or every failure would be put down to the wrong cause."""
        method = "backward" if "stored_gradients" in self.features else "grad"
        program = _control(method)
        mode = self.runner.syntax.mode.name
        try:
            failure = self.runner.run(program, self.runner.predict(program))
        except NotCompiled:
            raise HuntError(f"no compiled graph runs in {mode} mode; leave it out with --mode") from None
        if failure:
            raise HuntError(
                f"a model without hooks fails in {mode} mode ({failure.symptom.what_came}); "
                "mend that first, or leave the mode out with --mode"
            )

    def _draw_and_execute(
        self, numbers: Iterator[int], is_done: Callable[[int, int], bool]
    ) -> Iterator[tuple[_Drawn, Execution | None]]:
        """Each program in turn, with its execution if it was to be run. No execution is lost when the time is up."""
        postponed: list[int] = []
        while batch := self._draw_batch(itertools.chain(postponed, numbers), is_done):
            del postponed[: len(batch)]
            executions = self.runner.execute([drawn.program for drawn in batch if drawn.is_to_run])
            for index, drawn in enumerate(batch):
                if not drawn.is_to_run:
                    yield drawn, None
                elif executions:
                    yield drawn, executions.pop(0)
                else:
                    # A program was cut short. Draw the rest again, since its finding may now leave some of them out.
                    postponed[:0] = [each.number for each in batch[index:]]
                    break

    def _draw_batch(self, numbers: Iterator[int], is_done: Callable[[int, int], bool]) -> list[_Drawn]:
        size = self.runner.syntax.batch_size
        batch: list[_Drawn] = []
        to_run = 0
        while len(batch) < size and not is_done(self.counts["drawn"] + len(batch), self.counts["ran"] + to_run):
            batch.append(self._draw(next(numbers)))
            to_run += batch[-1].is_to_run
        return batch

    def _draw(self, number: int) -> _Drawn:
        semantics = self.runner.syntax.semantics
        program = numbered_program(self.seed, number, self.features, compiles=semantics.compiles, saves=semantics.saves)
        try:
            prediction = self.runner.predict(program)
        except NoRightAnswer:
            return _Drawn(number, program)
        if not prediction.exercises_a_hook or not prediction.checks:
            return _Drawn(number, program)
        triggers = [*self.runner.triggers, *self.triage.triggers(self.runner.syntax.mode.name)]
        return _Drawn(number, program, prediction, matching(triggers, prediction.traits))

    def _account_for(self, drawn: _Drawn, execution: Execution | None) -> Finding | None:
        """Count the program. Give its finding, if that is a new one."""
        self.counts["drawn"] += 1
        if drawn.prediction is None:
            self.counts["no_opinion"] += 1
            return None
        if execution is None:
            self._leave_out(drawn.program, drawn.prediction, drawn.triggers)
            return None

        try:
            failure = self.runner.judge(drawn.program, drawn.prediction, execution)
        except NotCompiled:
            self.counts["not_compiled"] += 1
            return None
        self.counts["ran"] += 1
        if failure is None:
            return None
        finding = self.triage.add(failure, self.runner, drawn.number)
        self.failures[finding] += 1
        return finding if self.failures[finding] == 1 else None

    def _leave_out(self, program: Program, prediction: Prediction, triggers: Sequence[Trigger]) -> None:
        """Count the program, and now and then run it all the same, to see whether its trigger is still needed."""
        trigger = triggers[0]
        self.left_out[trigger] += 1
        is_due = self.counts["ran"] >= _RUNS_PER_RECHECK * self.rechecked.total()
        # With two triggers, a failure would say nothing of either.
        if not is_due or len({each.cases for each in triggers}) > 1:
            return
        # A crash is slow, so it is shown ever more rarely.
        if trigger.crashes and self.rechecked[trigger] >= self.left_out[trigger].bit_length():
            return
        try:
            apart = dataclasses.replace(self.runner, worker=self.runner.recheck_worker)
            failure = apart.run(program, prediction)
        except NotCompiled:
            return
        self.rechecked[trigger] += 1
        if failure is None:
            self.rechecked_and_right[trigger] += 1

    def report(self) -> HuntReport:
        left_out = [
            LeftOut(
                trigger=trigger.text,
                case=trigger.cases[0],
                reason=trigger.reason,
                programs=count,
                tried=self.rechecked[trigger],
                right=self.rechecked_and_right[trigger],
            )
            for trigger, count in self.left_out.most_common()
        ]
        return HuntReport(
            mode=self.runner.syntax.mode.name,
            seed=self.seed,
            drawn=self.counts["drawn"],
            no_opinion=self.counts["no_opinion"],
            not_compiled=self.counts["not_compiled"],
            ran=self.counts["ran"],
            left_out=tuple(left_out),
            findings=tuple(dataclasses.replace(each, count=count) for each, count in self.failures.items()),
            seconds=round(time.monotonic() - self.started, 3),
            own_cpu_seconds=round(time.process_time() - self.cpu_at_start, 3),
            framework_cpu_seconds=round(self.runner.framework_seconds - self.framework_cpu_at_start, 3),
            peak_megabytes=round(peak_megabytes() + self.runner.worker.peak_megabytes),
        )


def _control(method: str) -> Program:
    """It has the operations that generated hooks use."""
    product = model.Op("scale", (model.Op("multiply", ("x", "self.weight")),))
    block = model.ModuleClass("Block", (product,), weight=0)
    body = (
        model.Let("y", model.Call("net", ("x",), route="compiled")),
        model.Let("v", model.Op("scale_plus_sign", ("y",))),
    )
    step = model.Pass((model.Input("x"),), body, ("y",), method, outputs=("y", "v"), gradients=("x",))
    return Program((model.Create("net", model.Layer("Block")), model.Compile("net"), step), classes=(block,))
