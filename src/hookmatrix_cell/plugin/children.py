"""Cases and controls that run outside pytest's own process, and the child's side of that.

A child repeats this run's command line, so it has the same plugins and options.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import sys
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import pytest

from hookmatrix_cell.frameworks import loading
from hookmatrix_cell.frameworks.base.adapter import Adapter
from hookmatrix_cell.isolation import forking
from hookmatrix_cell.isolation.child import Parent
from hookmatrix_cell.isolation.process import (
    OVERWRITE_FREED_MEMORY,
    POLL_SECONDS,
    Interpreter,
    Launcher,
    Process,
    name_of_death,
    our_import_path,
)
from hookmatrix_cell.plugin import collection, execution, options
from hookmatrix_cell.protocol.excerpt import Excerpt
from hookmatrix_cell.protocol.job import ONLY_FILES
from hookmatrix_cell.verdicts.trial import Trial

CHILD_TIMEOUT = 600
_IS_CHILD = "_HOOKMATRIX_CHILD"
_START_OF_REQUEST = b"\0hookmatrix: a request starts\0"
_OUTPUT_SIZE = 8_000
_THREADS_AFTER_IMPORT = pytest.StashKey[int]()


class ChildError(Exception):
    """The child process never reached the case."""


class ChildTimeout(Exception):
    """The child process hung."""


@dataclass(frozen=True, kw_only=True)
class Request:
    nodeid: str
    mode: str
    control: str | None = None
    """The name of a feature of that case, to run its control in place of the case."""
    with_hooks: bool = True
    rank: int | None = None
    meeting_place: str | None = None
    """An empty folder that both ranks know."""


def same_pytest(config: pytest.Config, files: Collection[Path], variables: Mapping[str, str]) -> Interpreter:
    """This run's command line, for these files only. The variables are defaults."""
    arguments = list(config.invocation_params.args)
    added = ["--capture=no"]
    if config.pluginmanager.hasplugin("xdist"):
        added.append("-n0")
    end_of_options = arguments.index("--") if "--" in arguments else len(arguments)
    arguments[end_of_options:end_of_options] = added
    ours = {ONLY_FILES: json.dumps([str(path) for path in files]), _IS_CHILD: "1", **our_import_path()}
    return Interpreter(
        arguments=["-m", "pytest", *arguments],
        variables={**variables, **os.environ, **ours},
        folder=config.invocation_params.dir,
    )


class Child:
    """One process, which takes one request at a time."""

    def __init__(self, launcher: Launcher) -> None:
        self.is_reusable = True
        self._output = Excerpt(0, _OUTPUT_SIZE)
        self._process = Process(launcher, self._on_output)

    def start(self, request: Request) -> None:
        self._process.forget_note()
        self._process.send(request)

    @property
    def alive(self) -> bool:
        return self._process.status is None

    @property
    def has_begun(self) -> bool:
        return self._process.note() is not None

    def has_ended(self, seconds: float = POLL_SECONDS) -> bool:
        """Whether the child answers the request, or dies, within this time."""
        answers = self._process.receive(seconds)
        self.is_reusable = self.alive and all(answers)
        return bool(answers) or not self.alive

    def trial(self) -> Trial:
        """The trial as far as it got."""
        status = self._process.status
        trial: Trial | None = self._process.note()
        if trial is None:
            output = self._output.text()
            raise ChildError(f"the child process ended with status {status} before the case began:\n{output}")
        if status is not None:
            trial.signal = name_of_death(status)
            trial.traceback = self._output.text()
        return trial

    def run(self, request: Request) -> Trial:
        deadline = time.monotonic() + CHILD_TIMEOUT
        self.start(request)
        while not self.has_ended():
            if time.monotonic() > deadline:
                self.is_reusable = False
                raise ChildTimeout(f"no end within {CHILD_TIMEOUT} s")
        trial = self.trial()
        if self.alive:
            sys.stdout.write(self._output.text())
        return trial

    def close(self) -> None:
        self._process.close()

    def _on_output(self, data: bytes) -> None:
        *earlier, data = data.split(_START_OF_REQUEST)
        if earlier:
            self._output = Excerpt(0, _OUTPUT_SIZE)
        self._output.add(data)


class Children:
    """New processes, for what must not run in pytest's own. We never reset a framework's state: we leave it behind."""

    def __init__(self, config: pytest.Config, files: Collection[Path]) -> None:
        self._config = config
        may_fork = loading.may_fork(options.required_stack(config))
        self._template = forking.Template(same_pytest(config, files, {}), may_fork=may_fork)
        self._lasting: dict[bool, Child] = {}
        """By whether it runs cases with their hooks."""

    def run_to_crash(self, request: Request, file: Path) -> Trial:
        with contextlib.closing(Child(same_pytest(self._config, [file], OVERWRITE_FREED_MEMORY))) as child:
            return child.run(request)

    def run_alone(self, request: Request) -> Trial:
        """In a process that has run nothing before, and runs nothing afterwards."""
        with contextlib.closing(Child(self._template)) as child:
            return child.run(request)

    def run_in_successor(self, request: Request) -> Trial:
        """In the process that has taken the place of pytest's own. It serves until it is spoilt in its turn.

        Runs without hooks share a second such process, which has never had a hook. On a card, a new one takes seconds.
        """
        if request.with_hooks not in self._lasting:
            self._lasting[request.with_hooks] = Child(self._template)
        child = self._lasting[request.with_hooks]
        try:
            return child.run(request)
        finally:
            if not child.is_reusable:
                self._lasting.pop(request.with_hooks).close()

    def end_successor(self) -> None:
        while self._lasting:
            self._lasting.popitem()[1].close()

    def close(self) -> None:
        self.end_successor()
        self._template.close()


# The child's side


def is_child() -> bool:
    return _IS_CHILD in os.environ


def import_framework(config: pytest.Config) -> None:
    """Before the suite is collected, so that `serve` can tell whether the suite's modules have made it work."""
    loading.preload(options.required_stack(config))
    config.stash[_THREADS_AFTER_IMPORT] = forking.thread_count()


def serve(session: pytest.Session) -> NoReturn:
    """Answer each request with whether this process can take another."""
    items = {item.nodeid: item for item in session.items if isinstance(item, pytest.Function)}
    parent = forking.connect(has_done_work=forking.thread_count() > session.config.stash[_THREADS_AFTER_IMPORT])
    adapter = loading.load(options.required_stack(session.config))
    while True:
        request = parent.receive()
        os.write(1, _START_OF_REQUEST)
        _answer(request, items[request.nodeid], adapter, parent)
        parent.send(not adapter.is_spoilt and (request.with_hooks or _still_computes(adapter)))


def _still_computes(adapter: Adapter) -> bool:
    """After some errors a card refuses all further work in that process, and each case would seem to have the gap."""
    try:
        adapter.probe()
    except Exception:
        return False
    return True


def _answer(request: Request, item: pytest.Function, adapter: Adapter, parent: Parent) -> None:
    def leave_note(trial: Trial) -> None:
        parent.leave_note(dataclasses.replace(trial, on_progress=None))

    conditions = execution.Conditions(
        mode=request.mode, rank=request.rank or 0, with_hooks=request.with_hooks, on_progress=leave_note
    )
    with contextlib.ExitStack() as stack:
        if request.rank is not None and request.meeting_place:
            stack.enter_context(adapter.joined(request.rank, Path(request.meeting_place)))
        if request.control:
            trial = execution.run_control(collection.feature_named(request.control, item), adapter, conditions)
        else:
            trial = execution.run_case_afresh(item, conditions)
            execution.tear_down(item)
        trial.save()
