"""The life of one cell."""

from __future__ import annotations

import dataclasses
import traceback
from collections.abc import Mapping
from typing import Any

from hookmatrix.devices import device_of, diagnose, is_device_error
from hookmatrix.devices.base import Card, Symptom
from hookmatrix.engines import Connector
from hookmatrix.engines.base import Engine, Environment, Launch
from hookmatrix.errors import CellError, HookmatrixError, UnavailableError
from hookmatrix.results.merging import checked
from hookmatrix.results.model import CellResult, Status
from hookmatrix.run.availability import admit, card_host, host_warnings
from hookmatrix.run.capacity import Share
from hookmatrix.run.cards import leased
from hookmatrix.run.hints import hints
from hookmatrix.run.ledger import CellFiles
from hookmatrix.run.preparation import PreparedCell
from hookmatrix.run.transcript import Transcript
from hookmatrix.settings import Settings
from hookmatrix.system.processes import Lines
from hookmatrix.system.task import Task

INTERRUPTED = "interrupted"


class CellRun:
    """Whatever goes wrong ends as this cell's result, with the cases that had finished."""

    def __init__(self, prepared: PreparedCell, settings: Settings, task: Task) -> None:
        self.prepared = prepared
        self.cell = prepared.cell
        self.settings = settings
        self.task = task
        self.cards: list[Card] = []
        self.share = Share()
        self.evidence: dict[str, Any] = {}
        """The fields of the result that the host knows: the engine, the image and the cards."""
        self.transcript = Transcript(task)
        self.vendor_logs: Mapping[str, bytes] = {}
        self.started = False
        self.result: CellResult | None = None
        """Set when the cell has ended."""

    def admit(self, connector: Connector) -> None:
        """End the cell at once if it cannot run here."""
        try:
            self.cell, self.cards = admit(self.cell, self.settings, connector)
        except UnavailableError as error:
            self._end(Status.NOT_RUN, str(error))
        except CellError as error:
            self._end(Status.ERROR, str(error))

    def execute(self, engine: Engine) -> None:
        self.started = True
        try:
            self.evidence.update(engine=engine.info.name, platform=str(engine.info.platform))
            for warning in host_warnings(self.cell, self.settings, engine):
                self.task.say(f"warning: {warning}")
            with engine.environment(self.cell, self.prepared.overlay, self.task) as environment:
                self.evidence.update(
                    image=environment.image, image_id=environment.image_id, image_digest=environment.image_digest
                )
                status, reason = self._test(engine, environment)
        except (HookmatrixError, OSError) as error:
            status = Status.ERROR
            reason = INTERRUPTED if self.task.cancellation.requested else str(error)
        except Exception as error:
            self.task.log(traceback.format_exc())
            status = Status.ERROR
            reason = f"a fault in hookmatrix, {error!r}; please report it with the log"
        self._end(status, reason)

    def files(self) -> CellFiles:
        """What to write of the cell. Another thread may ask while it runs."""
        if self.result is not None:
            result = self.result
        elif self.task.cancellation.requested:
            result = self._result(Status.ERROR, INTERRUPTED)
        else:
            result = self._result(Status.MISSING, "the cell began, but its end was not recorded; run it again")
        return CellFiles(result, self.task.log_text(), self.vendor_logs)

    def _test(self, engine: Engine, environment: Environment) -> tuple[Status, str | None]:
        """Run the suite. It starts again only if the preflight failed, so never after a case has run."""
        cards = self.cards
        cache_is_fresh = False
        while True:
            held, status, reason = self._attempt(engine, environment, cards)
            if self.transcript.ready:
                return status, reason
            symptom = self._symptom(reason)
            # A busy card often shows only as no device at all.
            card_is_at_fault = symptom.busy if symptom else is_device_error(str(reason))
            if card_is_at_fault and len(cards) > self.cell.card_count:
                self.task.say(f"passing over card {held[0]}, which {'is busy' if symptom else 'failed the preflight'}")
                cards = [card for card in cards if card != held[0]]
            elif not symptom and not cache_is_fresh and environment.cache_path in str(reason):
                self.task.say("the preflight failed in the compile cache; starting again with an empty one")
                engine.forget_cache(environment)
                cache_is_fresh = True
            else:
                return status, reason

    def _attempt(
        self, engine: Engine, environment: Environment, cards: list[Card]
    ) -> tuple[list[Card], Status, str | None]:
        with leased(self.prepared, cards, self.settings, engine, self.task) as (held, access):
            if held:
                driver = device_of(self.cell).driver(card_host(self.settings))
                self.evidence.update(card=" ".join(map(str, held)), cards_leased=len(held), driver=driver)
            self.task.enter("start")
            self.transcript = Transcript(self.task)
            self.prepared = self.prepared.read_again()
            payload = self.prepared.payload(len(held), workers=self.share.workers)
            launch = Launch(
                cell=self.cell,
                environment=environment,
                payload=payload,
                access=access,
                threads=self.share.threads,
            )
            end = engine.execute(launch, self.task, Lines(self.task.log), Lines(self.transcript.on_error_line))
        self.vendor_logs = end.logs
        return held, *self.transcript.conclude(end)

    def _symptom(self, reason: str | None) -> Symptom | None:
        device = device_of(self.cell)
        symptom = diagnose(device, f"{reason}\n{self.transcript.problem_output}")
        if symptom or self.transcript.ready or not is_device_error(str(reason)):
            return symptom
        # The framework may say only that it has no device, and leave the cause to the vendor's logs.
        return diagnose(device, b"\n".join(self.vendor_logs.values()).decode(errors="replace"))

    def _hints(self, reason: str | None) -> list[str]:
        failures = [case.reason for case in self.transcript.cases if case.outcome.unexpected]
        text = "\n".join(filter(None, [reason, self.transcript.problem_output, *failures]))
        return hints(text, self.prepared.suite.folder, self.transcript.fields.get("packages", {}))

    def _end(self, status: Status, reason: str | None) -> None:
        if status is Status.ERROR:
            symptom = self._symptom(reason)
            if symptom:
                reason = f"{symptom.remedy}\n{reason}"
        # Only once the cell's own code has run: a build can miss a file for other reasons.
        if status in (Status.ERROR, Status.FAILED) and (self.transcript.ready or self.transcript.problems):
            reason = "\n".join(filter(None, [reason, *self._hints(reason)])) or None
        self.task.enter(None)
        result = self._result(status, reason and reason.encode(errors="backslashreplace").decode())
        self.task.log(": ".join(filter(None, [result.status.value, result.reason])))
        self.result = result

    def _result(self, status: Status, reason: str | None) -> CellResult:
        fields = self.evidence | self.transcript.fields
        cases = self.transcript.cases_in_order()
        timings = dict(self.task.timings)
        return checked(
            dataclasses.replace(
                self.prepared.pending, **fields, status=status, reason=reason, timings=timings, cases=cases
            )
        )
