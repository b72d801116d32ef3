"""The life of one cell."""

from __future__ import annotations

import dataclasses
import traceback
from collections.abc import Mapping
from typing import Any

from hookmatrix.devices import DEVICES, diagnose
from hookmatrix.devices.base import Card
from hookmatrix.engines.base import Environment, Launch
from hookmatrix.errors import CellError, HookmatrixError, UnavailableError
from hookmatrix.matrix.cell import Cell
from hookmatrix.results.model import CellResult, Status
from hookmatrix.run.availability import admit
from hookmatrix.run.cards import leased
from hookmatrix.run.context import Run
from hookmatrix.run.transcript import Transcript
from hookmatrix.system.processes import Lines
from hookmatrix.system.redaction import redact
from hookmatrix.system.task import Task


class CellRun:
    """Whatever goes wrong ends as this cell's result, with the cases that had finished."""

    def __init__(self, cell: Cell, pending: CellResult, run: Run, task: Task) -> None:
        self.cell = cell
        self.result = pending
        self.run = run
        self.task = task
        self.cards: list[Card] = []
        self.transcript = Transcript(task)
        self.vendor_logs: Mapping[str, bytes] = {}

    def admit(self) -> bool:
        try:
            self.cell, self.cards = admit(self.cell, self.run)
        except CellError as error:
            self._conclude(Status.NOT_RUN if isinstance(error, UnavailableError) else Status.ERROR, str(error))
            return False
        return True

    def execute(self) -> None:
        try:
            engine = self.run.engine
            self._record(engine=engine.name, platform=str(engine.platform))
            with engine.environment(self.cell, self.run.overlay(self.cell), self.task) as environment:
                self._record(
                    image=environment.image, image_id=environment.image_id, image_digest=environment.image_digest
                )
                status, reason = self._test(environment)
        except (HookmatrixError, OSError) as error:
            status, reason = Status.ERROR, "interrupted" if self.run.cancellation.requested else str(error)
        except Exception as error:
            self.task.log(traceback.format_exc())
            status, reason = Status.ERROR, f"a fault in hookmatrix, {error!r}; please report it with the log"
        self._conclude(status, reason)

    def _test(self, environment: Environment) -> tuple[Status, str | None]:
        """Run the suite. It starts again only if the preflight failed, so never after a case has run."""
        cards, cache_is_fresh = self.cards, False
        while True:
            with leased(self.cell, cards, self.run, self.task) as (card, access):
                self._record(card=card and str(card), driver=card and DEVICES[self.cell.device].driver(self.run.host()))
                self.task.enter("start")
                self.transcript = transcript = Transcript(self.task)
                payload = self.run.payload(self.cell)
                launch = Launch(
                    cell=self.cell, environment=environment, payload=payload, access=access, threads=self.run.threads
                )
                end = self.run.engine.execute(launch, self.task, Lines(self.task.log), Lines(transcript.on_error_line))
            self.vendor_logs = end.logs
            status, reason = transcript.conclude(end)
            if transcript.ready:
                return status, reason
            symptom = diagnose(self.cell.device, f"{reason}\n{transcript.evidence}")
            if symptom and symptom.busy and len(cards) > 1:
                self.task.say(f"passing over card {card}, which is busy")
                cards = [other for other in cards if other != card]
            elif not symptom and not cache_is_fresh and environment.cache_path in str(reason):
                self.task.say("the preflight failed in the compile cache; starting again with an empty one")
                self.run.engine.forget_cache(environment)
                cache_is_fresh = True
            else:
                return status, reason

    def _record(self, **fields: Any) -> None:
        self.result = dataclasses.replace(self.result, **fields)

    def _conclude(self, status: Status, reason: str | None) -> None:
        if status is Status.ERROR and (symptom := diagnose(self.cell.device, f"{reason}\n{self.transcript.evidence}")):
            reason = f"{symptom.remedy}\n{reason}"
        reason = reason and redact(reason).encode(errors="backslashreplace").decode()
        self.task.enter(None)
        self.task.log(f"{status.value}: {reason}" if reason else status.value)
        self.result = self.transcript.so_far(self.result)
        self._record(status=status, reason=reason, timings=dict(self.task.timings))
