"""A pytest plugin that runs the collected cases again and again, under one planted fault after another.

One process serves them all, since importing a framework takes longer than catching most faults.
"""

import contextlib
import difflib
import fnmatch
import os
import time
from pathlib import Path
from unittest import mock

import catalogue
import distortions
import pytest
import quick_choice
from _pytest.runner import runtestprotocol
from likelihood import Likelihood
from planting import CannotPlant, Fault

from hookmatrix_cell.frameworks import loading
from hookmatrix_cell.plugin import CASE_RUNNER, children, collection, quick
from hookmatrix_cell.protocol.job import RUN_ONCE
from hookmatrix_cell.protocol.outcomes import Outcome
from hookmatrix_cell.protocol.stack import Stack

PLANTED = "HOOKMATRIX_PLANTED_FAULT"
_PLANTED_IN_CHILD = contextlib.ExitStack()


def pytest_addoption(parser):
    parser.addoption("--fault", action="append", default=[])
    parser.addoption("--list-faults", action="store_true")
    parser.addoption("--fault-group")
    parser.addoption("--results", type=Path)
    parser.addoption("--choose-quick", action="store_true")


def _adapter_and_faults(option):
    adapter = loading.load(Stack(framework=option.hookmatrix_framework, device=option.hookmatrix_device))
    return adapter, catalogue.all_faults(option.hookmatrix_framework, adapter)


@pytest.fixture(scope="session", autouse=True)
def _planted_in_a_child(pytestconfig):
    """A case that runs in another process needs the fault too. That process keeps it until it ends."""
    if children.is_child() and PLANTED in os.environ:
        adapter, faults = _adapter_and_faults(pytestconfig.option)
        harmless = [fault.harmless for fault in faults if fault.harmless]
        by_name = {fault.name: fault for fault in (*faults, *harmless, distortions.no_hooks(adapter))}
        _PLANTED_IN_CHILD.enter_context(by_name[os.environ[PLANTED]].plant())


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session):
    if children.is_child():
        return
    option = session.config.option
    if session.testsfailed:
        pytest.exit("the suite could not be collected", returncode=2)
    adapter, faults = _adapter_and_faults(option)
    no_hooks = distortions.no_hooks(adapter)
    chosen = _choose(_of_group(option, faults, no_hooks), option.fault)

    say = session.config.pluginmanager.get_plugin("terminalreporter").write_line
    if option.list_faults:
        for fault in chosen:
            say(fault.name)
        pytest.exit(f"{len(chosen)} listed", returncode=0)

    started = time.monotonic()
    modes = {mode for fault in chosen for mode in fault.modes}
    items = [item for item in session.items if item.hookmatrix_identity.mode in modes]
    if option.results:
        measured = quick_choice.Measured.read(option.results, option.hookmatrix_framework)
        seconds = {item: measured.cases[_key(item)].seconds for item in items if _key(item) in measured.cases}
    else:
        seconds = _time_green_cases(items, say)
    hunt = Hunt(seconds, say, session.config.stash[CASE_RUNNER])
    problems = [fault.name for fault in chosen if not (hunt.none_passes if fault is no_hooks else hunt.catches)(fault)]
    if option.choose_quick:
        path = quick.list_path(session.config.rootpath, option.hookmatrix_framework)
        path.write_text(quick_choice.text_of(quick_choice.choose(measured, map(_key, hunt.catchers))))
        say(f"wrote {path}")

    count = sum(fault is not no_hooks for fault in chosen)
    summary = f"caught {len(hunt.catchers)} of {count} faults in {time.monotonic() - started:.0f} s"
    if problems:
        pytest.exit(f"{summary}; see above for {', '.join(problems)}", returncode=1)
    pytest.exit(summary, returncode=0)


def _of_group(option, faults, no_hooks):
    if option.choose_quick:
        return [fault for fault in faults if not quick_choice.is_held_out(fault)]
    if option.hookmatrix_quick:
        return [fault for fault in faults if quick_choice.is_held_out(fault)]
    if option.fault_group:
        return catalogue.group(option.fault_group, option.hookmatrix_framework)
    return [*faults, no_hooks]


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


def _key(item):
    return item.hookmatrix_identity.id, item.hookmatrix_identity.mode


def _time_green_cases(items, say):
    """Run each case without a fault, and give its time."""
    verdicts, seconds = {}, {}
    for item in items:
        started = time.perf_counter()
        verdicts[item] = _verdict(item)
        seconds[item] = time.perf_counter() - started
    red = [f"{_name(item)}: {verdict.reason}" for item, verdict in verdicts.items() if verdict.outcome.unexpected]
    if red:
        pytest.exit("the suite is not green without a fault; mend these first:\n" + "\n".join(red), returncode=1)
    say(f"without a fault: {len(verdicts)} cases as expected")
    return seconds


class Hunt:
    def __init__(self, seconds, say, runner):
        self.items, self.say, self.runner = list(seconds), say, runner
        self.likelihood = Likelihood(seconds)
        self.red_without_harm = {}
        self.catchers = []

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
        self.likelihood.note_catch(fault, catcher)
        self.catchers.append(catcher)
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
            if catcher is None or not self._is_red_without_harm(catcher, fault):
                return catcher

    def _candidates(self, fault):
        items = [
            item
            for item in self.items
            if item.hookmatrix_identity.mode in fault.modes and collection.runs_on_ranks(item) == fault.on_ranks
        ]
        return self.likelihood.in_order(items, fault)

    def _is_red_without_harm(self, item, fault):
        if fault.harmless is None:
            return False
        key = item, fault.harmless.name
        if key not in self.red_without_harm:
            with self._planted(fault.harmless, on_ranks=False):
                self.red_without_harm[key] = _verdict(item).outcome.unexpected
        return self.red_without_harm[key]

    @contextlib.contextmanager
    def _planted(self, fault: Fault, *, on_ranks):
        with contextlib.ExitStack() as stack:
            if on_ranks:  # ranks take the fault when they start
                self.runner.ranks.close()
                stack.callback(self.runner.ranks.close)
            self.runner.children.end_successor()
            stack.callback(self.runner.children.end_successor)
            stack.callback(self._forget_failed_controls, known=set(self.runner.control_trials))
            stack.enter_context(mock.patch.dict(os.environ, {PLANTED: fault.name, RUN_ONCE: "1"}))
            stack.enter_context(fault.plant())
            yield

    def _forget_failed_controls(self, known):
        """A control that first ran under a fault may have failed through it, and would block its cases for good."""
        trials = self.runner.control_trials
        for key in trials.keys() - known:
            if trials[key].departure() or trials[key].invalid:
                del trials[key]
