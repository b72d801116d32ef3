"""Running a case's function, or a control, in this process."""

from __future__ import annotations

import contextlib
import inspect
import time
import traceback
import unittest
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import TracebackType
from typing import TYPE_CHECKING

import pytest

from hookmatrix_cell.features import Feature
from hookmatrix_cell.frameworks.base.adapter import Adapter
from hookmatrix_cell.frameworks.base.blame import AdapterError, is_adapters_own, private_names
from hookmatrix_cell.frameworks.base.lookup import MissingApi
from hookmatrix_cell.plugin import watching
from hookmatrix_cell.plugin.calls import CallLog
from hookmatrix_cell.protocol.modes import EAGER
from hookmatrix_cell.verdicts.trial import Trial

if TYPE_CHECKING:
    from hookmatrix_cell.harness import Harness

_SKIPS = (pytest.skip.Exception, pytest.xfail.Exception, unittest.SkipTest)


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """How one run of a case or a control is made."""

    mode: str
    rank: int = 0
    with_hooks: bool = True
    on_progress: Callable[[Trial], None] | None = None
    """Told of each check as it is made, since the process may die at any moment."""


class Run:
    """One harness, from the start of its session to its trial."""

    def __init__(self, adapter: Adapter, conditions: Conditions) -> None:
        # The harness needs NumPy, which a suite that does not use `fw` may lack.
        from hookmatrix_cell.harness import Harness

        self.fw = Harness(adapter, conditions.mode)
        self.fw.rank = conditions.rank
        self.fw.with_hooks = conditions.with_hooks
        self.trial = self.fw.trial
        self.trial.on_progress = conditions.on_progress
        self._calls = CallLog(self.fw)
        self.scene: TracebackType | None = None
        self.checks_at_end = 0
        """How many checks had been made when the session closed."""
        self._closed = False
        self._session = contextlib.ExitStack()
        with self._recording(), private_names():
            self._session.enter_context(self.fw.session())
        if not conditions.with_hooks and conditions.mode == EAGER:
            self._session.enter_context(watching.for_registrations(self._note_registration))

    def call(self, function: Callable[[Harness], object]) -> Trial:
        """Run the function, unless the run has already ended, and close the session."""
        with self.fw.listening_for_warnings():
            self.trial.save()
            try:
                if not self.trial.mistakes and not self.trial.missing:
                    with self._recording():
                        function(self.fw)
            finally:
                self.close()
        if self.fw.scene and not self.trial.traceback:
            self.trial.traceback = "".join(traceback.format_tb(self.fw.scene))
        self.scene, self.fw.scene = self.fw.scene, None
        if self.trial.departure() or self.trial.invalid:
            self.trial.calls = self._calls.texts()
        self.trial.ended_at = time.monotonic()
        self.trial.save()
        return self.trial

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self._calls.stop()
        self.checks_at_end = len(self.trial.checks)
        with self._recording(), private_names():
            self._session.close()

    def _note_registration(self, name: str) -> None:
        self.trial.invalid.append(f"the run was to have no hook, but it called {name}")
        self.trial.save()
        self.fw.adapter.is_spoilt = True

    @contextlib.contextmanager
    def _recording(self) -> Iterator[None]:
        """Write into the trial whatever ends the block early."""
        try:
            yield
        except MissingApi as missing:
            self.trial.missing = str(missing)
        except _SKIPS as skip:
            self.trial.skipped = str(skip) or "the case skipped itself"
        except (Exception, AdapterError) as error:
            self._record_error(error)

    def _record_error(self, error: BaseException) -> None:
        self.trial.traceback = traceback.format_exc(limit=-30)
        self.fw.scene = self.fw.scene or error.__traceback__
        self.fw.adapter.note_error()
        adapter_class = type(self.fw.adapter)
        if is_adapters_own(error, adapter_class):
            self.trial.mistakes.append(
                f"{adapter_class.__name__} does not fit this version of the framework ({error}); "
                "bring the adapter up to date"
            )
        else:
            self.trial.exception = type(error).__name__
            self.trial.message = str(error)
            self.trial.raised_by_framework = _is_frameworks(error, self.fw.adapter.spec.name)


def _is_frameworks(error: BaseException, framework: str) -> bool:
    # Native code has no frame, so its errors seem to arise in the caller. These are the types that it raises.
    if isinstance(error, RuntimeError | OSError):
        return True
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    # A device's plug-in is named after its framework, as torch_npu is.
    return bool(frame.f_globals.get("__name__", "").startswith(framework))


CONDITIONS = pytest.StashKey[Conditions]()
"""How the `fw` fixture is to be made."""
RUN = pytest.StashKey[Run]()
"""What the `fw` fixture made."""
SCENE = pytest.StashKey[TracebackType]()
"""Under --pdb, where the debugger should open."""


def run_case(item: pytest.Function) -> Trial:
    """Call a case whose fixtures are set up."""
    names = inspect.signature(item.obj).parameters
    run = item.stash[RUN]
    trial = run.call(lambda fw: item.obj(**{name: item.funcargs[name] for name in names if name in item.funcargs}))
    if run.scene and item.config.getoption("usepdb", False):
        item.stash.setdefault(SCENE, run.scene)
    run.scene = None  # it would keep the case's models alive
    return trial


def run_case_afresh(item: pytest.Function, conditions: Conditions) -> Trial:
    """Give a case new fixtures, and call it. pytest has no public way to set a test up again."""
    tear_down(item)
    item.stash[CONDITIONS] = conditions
    item._initrequest()
    with ending_at_a_missing_api(item):
        item.session._setupstate.setup(item)
    # Some fixtures, such as tmp_path, read the test's reports as they are torn down. Nobody is shown these two.
    for phase in ("setup", "call"):
        item.ihook.pytest_runtest_makereport(item=item, call=pytest.CallInfo.from_call(lambda: None, phase))
    return run_case(item)


def tear_down(item: pytest.Function) -> None:
    """End the fixtures of whichever test was set up last, and keep those that this one shares with its file."""
    item.session._setupstate.teardown_exact(item.parent)  # type: ignore[arg-type]


@contextlib.contextmanager
def ending_at_a_missing_api(item: pytest.Item) -> Iterator[None]:
    """An API that a fixture does not find counts as it does in the case itself."""
    try:
        yield
    except MissingApi as missing:
        if RUN not in item.stash:
            raise
        item.stash[RUN].trial.missing = str(missing)


def run_control(feature: Feature, adapter: Adapter, conditions: Conditions) -> Trial:
    return Run(adapter, conditions).call(feature.control)
