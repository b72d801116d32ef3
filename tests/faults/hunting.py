"""A pytest plugin that runs the collected cases again and again, under one planted fault after another.

One process serves them all, since importing a framework takes longer than catching most faults.
"""

import contextlib
import difflib
import fnmatch
import importlib
import os
import time

import distortions
import pytest
from _pytest.runner import runtestprotocol
from planting import CannotPlant, Fault

from hookmatrix_cell import adapters
from hookmatrix_cell.plugin.execution import CHILD_CASE
from hookmatrix_cell.protocol.outcomes import Outcome

PLANTED = "HOOKMATRIX_PLANTED_FAULT"


def pytest_addoption(parser):
    parser.addoption("--fault", action="append", default=[])
    parser.addoption("--list-faults", action="store_true")


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session):
    option = session.config.option
    if session.testsfailed:
        pytest.exit("the suite could not be collected", returncode=2)
    adapter = adapters.load(option.hookmatrix_framework, option.hookmatrix_device)
    edits = importlib.import_module(f"edits.{option.hookmatrix_framework}").FAULTS
    faults = [*edits, *distortions.faults(adapter)]
    no_hooks, wrapper = distortions.no_hooks(adapter), distortions.harmless_wrapper(adapter)

    if CHILD_CASE in os.environ:
        # A case that is expected to crash runs in a process of its own, which needs the fault too.
        with contextlib.ExitStack() as stack:
            for fault in (*faults, no_hooks, wrapper):
                if fault.name == os.environ.get(PLANTED):
                    stack.enter_context(fault.plant())
            runtestprotocol(session.items[0], log=False)
        return True

    say = session.config.pluginmanager.get_plugin("terminalreporter").write_line
    chosen = _choose([*faults, no_hooks], option.fault)
    if option.list_faults:
        for fault in chosen:
            say(fault.name)
        pytest.exit(f"{len(chosen)} listed", returncode=0)

    started = time.monotonic()
    hunt = Hunt(session.items, say)
    hunt.establish_baseline(chosen, wrapper)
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


@contextlib.contextmanager
def _planted(fault: Fault):
    os.environ[PLANTED] = fault.name
    try:
        with fault.plant():
            yield
    finally:
        del os.environ[PLANTED]


class Hunt:
    def __init__(self, items, say):
        self.items, self.say = items, say
        self.wrapper_shy = set()

    def establish_baseline(self, faults, wrapper):
        """Require a green suite, and find the cases that any wrapper around a hook turns red."""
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
        self.items = sorted(verdicts, key=durations.get)
        if any(fault.wraps_hooks for fault in faults):
            with _planted(wrapper):
                self.wrapper_shy = {item for item in self._in_modes(wrapper) if _verdict(item).outcome.unexpected}

    def catches(self, fault):
        """Whether some case is red with the fault, and as expected again without it."""
        items = [item for item in self._in_modes(fault) if not (fault.wraps_hooks and item in self.wrapper_shy)]
        try:
            with _planted(fault):
                catcher = next(
                    (item for item in items if _verdict(item).outcome in {Outcome.FAIL, Outcome.FIXED}), None
                )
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
        with _planted(fault):
            passed = [item for item in items if _verdict(item).outcome in {Outcome.PASS, Outcome.FIXED}]
        for item in passed:
            self.say(f"PASSES       with no hooks: {_name(item)}")
        self.say(f"with no hooks: {len(passed)} of the {len(items)} cases that depend on one pass")
        return not passed

    def _in_modes(self, fault):
        return [item for item in self.items if item.hookmatrix_identity.mode in fault.modes]
