"""The pytest plugin: options, the `fw` fixture and verdicts. It leaves tests that do not use `fw` alone."""

from __future__ import annotations

import dataclasses
import os
import random
from collections import Counter
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from hookmatrix_cell import adapters
from hookmatrix_cell.adapters import DEVICES, FRAMEWORKS, Adapter
from hookmatrix_cell.plugin import collection, execution
from hookmatrix_cell.plugin.case_runner import CaseRunner
from hookmatrix_cell.protocol.expectations import ExpectationError, ExpectationFile
from hookmatrix_cell.protocol.outcomes import Identity, Outcome, Verdict
from hookmatrix_cell.verdicts import expectations

_USER_FILES = pytest.StashKey[list[ExpectationFile]]()
_CASE_RUNNER = pytest.StashKey[CaseRunner]()
_IDENTITY = pytest.StashKey[Identity]()
_VERDICT = pytest.StashKey[Verdict]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("hookmatrix").addoption
    add("--framework", dest="hookmatrix_framework", choices=list(FRAMEWORKS), help="the framework to test")
    add("--device", dest="hookmatrix_device", choices=DEVICES, default="cpu", help="its device (default: cpu)")
    repeatable: dict[str, Any] = {"action": "append", "default": []}
    add("--mode", dest="hookmatrix_modes", metavar="NAME", help="run only this mode; repeatable", **repeatable)
    add(
        "--expectations",
        dest="hookmatrix_expectations",
        metavar="FILE",
        help="lay this file over the suite's expectations; repeatable",
        **repeatable,
    )
    add("--shuffle", dest="hookmatrix_shuffle", metavar="SEED", type=int, help="run the cases in a random order")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", 'also_in(*families): run a case in the "compiled" or "saved" modes too')
    config.addinivalue_line("markers", "needs_no_hook: the case is right even if no hook is ever registered")
    framework = config.option.hookmatrix_framework
    for mode in config.option.hookmatrix_modes if framework else ():
        if mode not in FRAMEWORKS[framework].modes:
            choices = ", ".join(FRAMEWORKS[framework].modes)
            raise pytest.UsageError(f'--mode: {framework} has no mode "{mode}"; choose among {choices}')
    try:
        files = [
            expectations.read(Path(config.invocation_params.dir, p)) for p in config.option.hookmatrix_expectations
        ]
    except ExpectationError as error:
        raise pytest.UsageError(str(error)) from error
    config.stash[_USER_FILES] = [file for file in files if file.framework == framework]


@pytest.fixture
def fw(request: pytest.FixtureRequest) -> Adapter:
    """The framework under test. The case's function receives a Harness for it, made anew for each run."""
    framework, device = request.config.option.hookmatrix_framework, request.config.option.hookmatrix_device
    try:
        return adapters.load(framework, device)
    except Exception as error:
        request.session.shouldfail = (
            f"{framework} cannot be loaded on {device} ({type(error).__name__}: {error}); "
            "install it in this interpreter, or choose another --framework or --device"
        )
        raise


@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    # pytest has no public way to ask which definition of a fixture a test will get.
    definitions = metafunc._arg2fixturedefs.get(collection.FIXTURE)
    if collection.FIXTURE in metafunc.fixturenames and definitions and definitions[-1].func.__module__ == __name__:
        framework = metafunc.config.option.hookmatrix_framework
        modes = collection.modes_of(metafunc.definition, FRAMEWORKS[framework]) if framework else [adapters.EAGER]
        metafunc.parametrize(collection.FIXTURE, [collection.Mode(mode) for mode in modes], ids=modes, indirect=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    for item in items:
        if identity := collection.identify(item):
            item.stash[_IDENTITY] = item.hookmatrix_identity = identity  # type: ignore[attr-defined]
    cases = [item for item in items if _IDENTITY in item.stash]
    if not cases:
        return
    config.stash[_CASE_RUNNER] = _case_runner(config, cases)
    if execution.CHILD_CASE in os.environ:
        items[:] = [item for item in cases if item.nodeid == os.environ[execution.CHILD_CASE]]
        return
    if modes := config.option.hookmatrix_modes:
        unwanted = {item for item in cases if item.stash[_IDENTITY].mode not in modes}
        config.hook.pytest_deselected(items=[item for item in cases if item in unwanted])
        items[:] = [item for item in items if item not in unwanted]
    if config.option.hookmatrix_shuffle is not None:
        shuffled = [item for item in items if _IDENTITY in item.stash]
        random.Random(config.option.hookmatrix_shuffle).shuffle(shuffled)
        items[:] = [shuffled.pop() if _IDENTITY in item.stash else item for item in items]


def _case_runner(config: pytest.Config, cases: list[pytest.Item]) -> CaseRunner:
    framework = config.option.hookmatrix_framework
    if framework is None:
        raise pytest.UsageError(f"the hook cases need --framework; choose among {', '.join(FRAMEWORKS)}")
    catalogue = collection.catalogue(cases)
    try:
        own = [expectations.read(path) for path in collection.own_expectations(cases, framework)]
        for file in (*own, *config.stash[_USER_FILES]):
            if file.framework != framework:
                raise pytest.UsageError(f'{file.path} says framework = "{file.framework}"; make it "{framework}"')
            expectations.check_names(file, catalogue)
    except ExpectationError as error:
        raise pytest.UsageError(str(error)) from error
    return CaseRunner(
        framework=framework, device=config.option.hookmatrix_device, own=own, user_files=config.stash[_USER_FILES]
    )


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool | None:
    if _IDENTITY not in pyfuncitem.stash:
        return None
    case_runner = pyfuncitem.config.stash[_CASE_RUNNER]
    if execution.CHILD_CASE in os.environ:
        execution.serve_as_child(pyfuncitem, case_runner.adapter)
    verdict, details = case_runner.decide(pyfuncitem, pyfuncitem.stash[_IDENTITY])
    pyfuncitem.stash[_VERDICT] = verdict
    if verdict.outcome.unexpected:
        message = "\n\n".join(filter(None, [f"{verdict.outcome.value}: {verdict.reason}", details]))
        raise pytest.fail.Exception(message, pytrace=False).with_traceback(pyfuncitem.stash.get(execution.SCENE, None))
    if verdict.outcome is not Outcome.PASS:
        kind = f" ({verdict.kind.value})" if verdict.kind else ""
        raise pytest.skip.Exception(f"{verdict.outcome.value}{kind}: {verdict.reason}", _use_item_location=True)
    return True


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if _IDENTITY in item.stash and (report.when == "call" or not report.passed):
        verdict = _agreeing_with(report, call, item.stash.get(_VERDICT, None) if report.when == "call" else None)
        report.hookmatrix_verdict = verdict  # type: ignore[attr-defined]
    return report


def _agreeing_with(report: pytest.TestReport, call: pytest.CallInfo[None], verdict: Verdict | None) -> Verdict:
    """The verdict, unless a skip or xfail of the test's own, or trouble outside the case, had the last word."""
    if hasattr(report, "wasxfail") and report.skipped:
        return Verdict(outcome=Outcome.SKIPPED, reason=report.wasxfail or "expected to fail")
    if verdict is None:
        if report.skipped:
            return Verdict(outcome=Outcome.SKIPPED, reason=str(call.excinfo.value) if call.excinfo else None)
        failed_itself = call.excinfo and call.excinfo.errisinstance(pytest.fail.Exception) and report.when == "call"
        reason = call.excinfo.exconly() if call.excinfo else "the case was never run"
        report.outcome = "failed"
        report.longrepr = report.longrepr or reason
        return Verdict(outcome=Outcome.FAIL if failed_itself else Outcome.ERROR, reason=reason)
    if report.failed and not verdict.outcome.unexpected:
        return dataclasses.replace(verdict, outcome=Outcome.FAIL, reason=report.longreprtext)
    return verdict


@pytest.hookimpl(wrapper=True)
def pytest_report_to_serializable() -> Generator[None, dict[str, Any] | None, dict[str, Any] | None]:
    """Plugins that send reports between processes, such as pytest-xdist, can carry only plain data."""
    data = yield
    if data:
        data.pop("hookmatrix_verdict", None)
    return data


def pytest_terminal_summary(terminalreporter: Any) -> None:
    reports = [report for group in terminalreporter.stats.values() for report in group]
    counts = Counter(report.hookmatrix_verdict.outcome for report in reports if hasattr(report, "hookmatrix_verdict"))
    if counts:
        line = ", ".join(f"{counts[outcome]} {outcome.value}" for outcome in Outcome if counts[outcome])
        terminalreporter.write_line(f"hook cases: {line}")
