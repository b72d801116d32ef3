"""One cell's hunt: what the searches in its modes share."""

from __future__ import annotations

import difflib
import fnmatch
import functools
import itertools
import time
from collections.abc import Callable, Sequence

from hookmatrix_cell.frameworks import loading
from hookmatrix_cell.hunt.mode_runner import HuntError, ModeRunner
from hookmatrix_cell.hunt.search import Search
from hookmatrix_cell.hunt.steering import known_differences
from hookmatrix_cell.hunt.triage import Triage
from hookmatrix_cell.hunt.worker import Worker, WorkerError, template_for
from hookmatrix_cell.protocol.expectations import ExpectationFile
from hookmatrix_cell.protocol.hunt import Finding, HuntJob, HuntReport
from hookmatrix_cell.protocol.modes import EAGER
from hookmatrix_cell.protocol.stack import Stack

# A search goes on past its time until a program has run, but not for ever.
_MOST_DRAWS_FOR_ONE_RUN = 2000


class Hunt:
    def __init__(
        self,
        *,
        job: HuntJob,
        stack: Stack,
        layers: Sequence[ExpectationFile],
        ignored_cases: Sequence[str] = (),
        most_programs: int | None = None,
    ) -> None:
        if loading.spec_of(stack).source is None:
            raise HuntError(f"a hunt cannot write programs in the API of {stack.framework}; hunt in another cell")
        _check_ignored(ignored_cases, layers)
        self.job = job
        self.stack = stack
        self.framework = stack.framework
        self.layers = layers
        self.ignored_cases = ignored_cases
        self.most_programs = most_programs
        self._template = template_for(stack)
        self.worker = Worker(stack, self._template, job.longest_wait)
        self.recheck_worker = Worker(stack, self._template, job.longest_wait)
        self._version_of = functools.partial(loading.version_of, stack)
        self._triage: Triage | None = None
        self._deadline: float | None = None

    def search(
        self,
        mode: str,
        part: int,
        searches_left: int,
        *,
        on_finding: Callable[[Finding], None],
        on_progress: Callable[[HuntReport], None],
    ) -> HuntReport:
        """Search one mode for an even share of the time that is left. Raises HuntError."""
        now = time.monotonic()
        if self._deadline is None:
            self._deadline = now + self.job.minutes * 60
        end = now + (self._deadline - now) / searches_left
        if self._triage is None:
            self._triage = Triage(self.runner(EAGER), loading.versions_in_words(self.stack))

        def is_done(drawn: int, ran: int) -> bool:
            if self.most_programs is not None and ran >= self.most_programs:
                return True
            return time.monotonic() > end and (ran > 0 or drawn > _MOST_DRAWS_FOR_ONE_RUN)

        search = Search(self.runner(mode), self._triage, self.job.seed)
        numbers = itertools.count(part, self.job.parts)
        try:
            return search.run(numbers, is_done=is_done, on_finding=on_finding, on_progress=on_progress)
        except WorkerError as error:
            raise HuntError(str(error)) from error
        finally:
            # A mode may leave settings behind.
            self.worker.restart()
            self.recheck_worker.restart()

    def close(self) -> None:
        self.worker.close()
        self.recheck_worker.close()
        self._template.close()

    def runner(self, mode: str) -> ModeRunner:
        known = known_differences(self.layers, mode=mode, stack=self.stack, version_of=self._version_of)
        kept = [each for each in known if not any(_matches(each.cases, name) for name in self.ignored_cases)]
        return ModeRunner(
            syntax=loading.syntax_of(self.stack, mode),
            worker=self.worker,
            recheck_worker=self.recheck_worker,
            triggers=[trigger for each in kept for trigger in each.triggers],
            known=kept,
        )


def _matches(cases: Sequence[str], name: str) -> bool:
    # An id may hold brackets, which a glob would read otherwise.
    return name in cases or bool(fnmatch.filter(cases, name))


def _check_ignored(names: Sequence[str], layers: Sequence[ExpectationFile]) -> None:
    scopes = [entry.scope for layer in layers for entry in layer.entries if entry.triggers or entry.signs]
    cases = [name for scope in scopes for name in scope.cases or scope.features]
    for name in names:
        if not _matches(cases, name):
            nearest = difflib.get_close_matches(name, cases, n=1)
            advice = f'did you mean "{nearest[0]}"?' if nearest else "a hunt's report names the cases that have one"
            raise HuntError(f'--ignore-trigger: no case "{name}" has a trigger; {advice}')
