"""A pytest plugin that runs the collected cases again and again, under one planted fault after another.

One process serves them all, since importing a framework takes longer than catching most faults.
"""

import collections
import contextlib
import difflib
import fnmatch
import os
import time
from unittest import mock

import catalogue
import distortions
import pytest
from _pytest.runner import runtestprotocol
from planting import CannotPlant, Fault

from hookmatrix_cell.frameworks import loading
from hookmatrix_cell.plugin import CASE_RUNNER, children, collection
from hookmatrix_cell.protocol.job import RUN_ONCE
from hookmatrix_cell.protocol.outcomes import Outcome
from hookmatrix_cell.protocol.stack import Stack

PLANTED = "HOOKMATRIX_PLANTED_FAULT"
_PLANTED_IN_CHILD = contextlib.ExitStack()


def pytest_addoption(parser):
    parser.addoption("--fault", action="append", default=[])
    parser.addoption("--list-faults", action="store_true")
    parser.addoption("--combined-faults", action="store_true")


def _adapter_and_faults(option):
    adapter = loading.load(Stack(framework=option.hookmatrix_framework, device=option.hookmatrix_device))
    return adapter, catalogue.all_faults(option.hookmatrix_framework, adapter)


@pytest.fixture(scope="session", autouse=True)
def _planted_in_a_child(pytestconfig):
    """A case that runs in another process needs the fault too. That process keeps it until it ends."""
    if children.is_child() and PLANTED in os.environ:
        adapter, faults = _adapter_and_faults(pytestconfig.option)
        for fault in (*faults, distortions.no_hooks(adapter), distortions.harmless_wrapper(adapter)):
            if fault.name == os.environ[PLANTED]:
                _PLANTED_IN_CHILD.enter_context(fault.plant())


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session):
    if children.is_child():
        return
    option = session.config.option
    if session.testsfailed:
        pytest.exit("the suite could not be collected", returncode=2)
    adapter, faults = _adapter_and_faults(option)
    if option.combined_faults:
        faults = catalogue.combined_faults(option.hookmatrix_framework)
    no_hooks, wrapper = distortions.no_hooks(adapter), distortions.harmless_wrapper(adapter)

    say = session.config.pluginmanager.get_plugin("terminalreporter").write_line
    chosen = _choose(faults if option.combined_faults else [*faults, no_hooks], option.fault)
    if option.list_faults:
        for fault in chosen:
            say(fault.name)
        pytest.exit(f"{len(chosen)} listed", returncode=0)

    started = time.monotonic()
    hunt = Hunt(session.items, say, wrapper, session.config.stash[CASE_RUNNER])
    hunt.establish_baseline(chosen)
    problems = [fault.name for fault in chosen if not (hunt.none_passes if fault is no_hooks else hunt.catches)(fault)]
    summary = f"{sum(fault is not no_hooks for fault in chosen)} faults in {time.monotonic() - started:.0f} s"
    if problems:
        pytest.exit(f"{summary}; see above for {', '.join(problems)}", returncode=1)
    pytest.exit(f"{summary}, no survivor", returncode=0)


def _choose(faults, patterns):
    names = [fault.name for fault in faults]
    for pattern in patterns:
        if not fnmatch.filter(names, pattern):
            nearest = difflib.get_close_matches(pattern, names, n=1)
            advice = f'did you mean "{nearest[0]}"?' if nearest else "--list names them"
            pytest.exit(f'no fault is called "{pattern}"; {advice}', returncode=2)
    return [fault for fault in faults if not patterns or any(fnmatch.fnmatch(fault.name, p) for p in patterns)]


def _verdict(item):
    reports = runtestprotocol(item, log=False)
    return next(report.hookmatrix_verdict for report in reversed(reports) if hasattr(report, "hookmatrix_verdict"))


def _name(item):
    return f"{item.hookmatrix_identity.id} ({item.hookmatrix_identity.mode})"


class Hunt:
    def __init__(self, items, say, wrapper, runner):
        self.items, self.say, self.wrapper, self.runner = items, say, wrapper, runner
        self.wrapper_shy = {}

    def establish_baseline(self, faults):
        """Require a green suite. This also runs every control, so that no fault is taken for a broken feature."""
        modes = {mode for fault in faults for mode in fault.modes}
        verdicts, durations = {}, {}
        for item in self.items:
            if item.hookmatrix_identity.mode in modes:
                started = time.perf_counter()
                verdicts[item] = _verdict(item)
                durations[item] = time.perf_counter() - started
        red = [f"{_name(item)}: {verdict.reason}" for item, verdict in verdicts.items() if verdict.outcome.unexpected]
        if red:
            pytest.exit("the suite is not green without a fault; mend these first:\n" + "\n".join(red), returncode=1)
        self.say(f"without a fault: {len(verdicts)} cases as expected")
        # Most faults are caught by one of the few cases that are not crossed with anything, so those come first.
        variants = collections.Counter(item.originalname for item in verdicts)
        self.items = sorted(verdicts, key=lambda item: (variants[item.originalname] > 40, durations[item]))

    def catches(self, fault):
        """Whether some case is red with the fault, and as expected again without it."""
        try:
            catcher = self._first_catcher(fault)
        except CannotPlant as error:
            self.say(f"NOT PLANTED  {fault.name}: {error}")
            return False
        if catcher is None:
            self.say(f"SURVIVED     {fault.name}: add a case that it turns red")
            return False
        if _verdict(catcher).outcome.unexpected:
            self.say(f"LINGERS      {fault.name}: {_name(catcher)} stays red after the fault is taken out")
            return False
        self.items.insert(0, self.items.pop(self.items.index(catcher)))
        self.say(f"caught       {fault.name}: {_name(catcher)}")
        return True

    def none_passes(self, fault):
        items = [item for item in self.items if not item.get_closest_marker("needs_no_hook")]
        # This fault is planted in the adapter, and a found program calls the framework directly.
        items = [item for item in items if not item.path.name.startswith("test_found_in_")]
        with self._planted(fault, on_ranks=True):
            passed = [item for item in items if _verdict(item).outcome in {Outcome.PASS, Outcome.FIXED}]
        for item in passed:
            self.say(f"PASSES       with no hooks: {_name(item)}")
        self.say(f"with no hooks: {len(passed)} of the {len(items)} cases that depend on one pass")
        return not passed

    def _first_catcher(self, fault):
        candidates = iter(self._candidates(fault))
        while True:
            with self._planted(fault, on_ranks=fault.on_ranks):
                red = (item for item in candidates if _verdict(item).outcome in {Outcome.FAIL, Outcome.FIXED})
                catcher = next(red, None)
            if catcher is None or not (fault.wraps_hooks and self._is_wrapper_shy(catcher)):
                return catcher

    def _candidates(self, fault):
        items = [
            item
            for item in self.items
            if item.hookmatrix_identity.mode in fault.modes and collection.runs_on_ranks(item) == fault.on_ranks
        ]
        return sorted(items, key=lambda item: item.hookmatrix_identity.topic != fault.topic)

    def _is_wrapper_shy(self, item):
        """Whether any wrapper around a hook turns the case red."""
        if item not in self.wrapper_shy:
            with self._planted(self.wrapper, on_ranks=False):
                self.wrapper_shy[item] = _verdict(item).outcome.unexpected
        return self.wrapper_shy[item]

    @contextlib.contextmanager
    def _planted(self, fault: Fault, *, on_ranks):
        with contextlib.ExitStack() as stack:
            if on_ranks:  # ranks take the fault when they start
                self.runner.ranks.close()
                stack.callback(self.runner.ranks.close)
            self.runner.children.end_successor()
            stack.callback(self.runner.children.end_successor)
            stack.enter_context(mock.patch.dict(os.environ, {PLANTED: fault.name, RUN_ONCE: "1"}))
            stack.enter_context(fault.plant())
            yield
