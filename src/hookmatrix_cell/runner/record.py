"""What a cell's workers have found so far. Each piece is passed on to the host."""

from __future__ import annotations

import collections
import contextlib
import threading
from collections.abc import Collection
from typing import TypeVar

from hookmatrix_cell.protocol import events
from hookmatrix_cell.protocol.excerpt import Excerpt
from hookmatrix_cell.protocol.outcomes import Outcome
from hookmatrix_cell.runner.outbox import Outbox

T = TypeVar("T")

_LOG_HEAD, _LOG_TAIL = 2 << 20, 1 << 20
_PORTIONS_PER_WORKER = 8
_MANY_CASES = 500


class Record:
    """Every worker's thread may call it."""

    def __init__(self, *, workers: int, sends_events: bool) -> None:
        self.workers = workers
        """How many may take cases."""
        self.collected: events.Collected | None = None
        self.problems: set[str] = set()
        self.deadly_controls: frozenset[str] = frozenset()
        self._sends_events = sends_events
        self._outcomes: dict[str, Outcome] = {}
        self._batches: collections.deque[list[str]] = collections.deque()
        self._log = Excerpt(_LOG_HEAD, _LOG_TAIL)
        self._outbox = Outbox()
        self._lock = threading.RLock()

    def finished(self) -> set[str]:
        with self._lock:
            return set(self._outcomes)

    def remaining(self) -> list[str]:
        if self.collected is None:
            return []
        return [case for case in self.collected.labels if case not in self._outcomes]

    def any_failed(self) -> bool:
        with self._lock:
            return any(outcome.unexpected for outcome in self._outcomes.values())

    def set_collected(self, collected: events.Collected, first: Collection[str]) -> None:
        self.collected = collected
        batched = {case for batch in collected.batches for case in batch}
        # The batches take longest, so they go before the other cases.
        batches = [sorted(batch, key=lambda case: case not in first) for batch in collected.batches]
        batches += [[case] for case in collected.labels if case not in batched]
        self._batches.extend(sorted(batches, key=lambda batch: batch[0] not in first))
        self.emit(collected)

    @property
    def has_many_cases(self) -> bool:
        """Whether routine events and output are passed on in bundles."""
        return self.collected is not None and len(self.collected.labels) >= _MANY_CASES

    @property
    def batches_left(self) -> int:
        return len(self._batches)

    def take_cases(self) -> list[str]:
        """Cases that no worker has been given. Empty if there are none."""
        with self._lock:
            return take_portion(self._batches, self.workers)

    def add_case(self, case: events.CaseEnded) -> None:
        with self._lock:
            if case.label in self._outcomes:
                self.add_problem(f"two cases are both named {case.label}; give each its own id")
            self._outcomes[case.label] = case.outcome
            self.emit(case)

    def add_case_once(self, case: events.CaseEnded) -> None:
        """For what several workers may report: a hunt's finding, or a file that cannot be collected."""
        with self._lock:
            if case.label not in self._outcomes:
                self.add_case(case)

    def add_deadly_control(self, feature: str) -> None:
        with self._lock:
            self.deadly_controls |= {feature}

    def add_problem(self, message: str, output: str = "") -> None:
        with self._lock:
            if message not in self.problems:
                self.problems.add(message)
                self.emit(events.Problem(message=message, output=output))

    def add_output(self, data: bytes) -> None:
        with self._lock:
            self._outbox.output += self._log.add(data)
            self.send_if_due()

    def send_if_due(self) -> None:
        with self._lock:
            if not self.has_many_cases or self._outbox.has_paused:
                self._outbox.send()

    def end_log(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            self._outbox.output += self._log.after_head()
            self._outbox.send()

    def emit(self, event: events.Event) -> None:
        with self._lock:
            if self._sends_events:
                self._outbox.errors += f"{events.PREFIX}{events.dumps(event)}\n".encode()
            elif isinstance(event, events.Problem):
                self._outbox.errors += f"{event.message}\n".encode(errors="backslashreplace")
            if events.is_routine(event):
                self.send_if_due()
            else:
                self._outbox.send()


def take_portion(batches: collections.deque[list[T]], workers: int) -> list[T]:
    """Neighbouring cases lean on the same controls, so they go together. Portions shrink, so workers end together."""
    size = max(1, len(batches) // (workers * _PORTIONS_PER_WORKER))
    portion: list[T] = []
    while batches and len(portion) < size:
        batch = batches.popleft()
        portion += batch
        if len(batch) > 1:
            break  # it may take long, so the next one is left for another worker
    return portion
