"""The pair of processes in which distributed cases run. Cases share it, since starting one takes seconds."""

from __future__ import annotations

import dataclasses
import tempfile
import time
from collections.abc import Collection
from pathlib import Path

import pytest

from hookmatrix_cell.plugin.children import CHILD_TIMEOUT, Child, ChildTimeout, Request, same_pytest
from hookmatrix_cell.verdicts.trial import Trial

# How long a rank may go on after the other has raised or died. It may be waiting for that one, and so never end.
_GRACE_SECONDS = 5
_POLL_SECONDS = 0.005
# The ranks share the machine's cores.
_VARIABLES = {"OMP_NUM_THREADS": "1"}


class Ranks:
    def __init__(self, config: pytest.Config, files: Collection[Path]) -> None:
        self._config = config
        self._files = files
        self._children: list[Child] = []

    def run(self, request: Request) -> Trial:
        """Run the request on both ranks. If either dies or hangs, the next request gets a new pair."""
        if any(child.has_ended(0) for child in self._children):  # one has died in the meantime
            self.close()
        while len(self._children) < 2:
            self._children.append(Child(same_pytest(self._config, self._files, _VARIABLES)))
        reusable = False
        with tempfile.TemporaryDirectory(prefix="hookmatrix-") as folder:
            try:
                for rank, child in enumerate(self._children):
                    child.start(dataclasses.replace(request, rank=rank, meeting_place=folder))
                ended = self._wait()
                reusable = len(ended) == 2 and all(child.is_reusable for child in ended)
                return self._merge(ended)
            finally:
                if not reusable:
                    self.close()

    def close(self) -> None:
        while self._children:
            self._children.pop().close()

    def _wait(self) -> list[Child]:
        """The ranks that have answered or died."""
        limit = self._config.option.hookmatrix_rank_timeout
        deadline = time.monotonic() + CHILD_TIMEOUT
        ended: list[Child] = []
        begun = failed = False
        while len(ended) < 2 and time.monotonic() < deadline:
            if not begun and any(child.has_begun for child in self._children):
                begun = True
                deadline = time.monotonic() + limit
            for child in self._children:
                if child in ended or not child.has_ended(_POLL_SECONDS):
                    continue
                ended.append(child)
                if not child.alive or child.trial().cut_short:
                    failed = True
                    deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
        if len(ended) < 2 and not failed:
            hung = " and ".join(f"rank {rank}" for rank, child in enumerate(self._children) if child not in ended)
            raise ChildTimeout(f"{hung} did not end within {limit:g} s; raise --rank-timeout if it is only slow")
        return ended

    def _merge(self, ended: list[Child]) -> Trial:
        ranks = enumerate(self._children)
        return Trial.of_ranks({rank: child.trial() for rank, child in ranks if child in ended or child.has_begun})
