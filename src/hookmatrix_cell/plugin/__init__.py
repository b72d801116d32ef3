"""The pytest plugin: options, the `fw` fixture and verdicts. It leaves tests that do not use `fw` alone."""

from __future__ import annotations

import dataclasses
import os
import random
from collections import Counter
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from hookmatrix_cell.frameworks import full_spec, loading
from hookmatrix_cell.frameworks.base.adapter import Adapter
from hookmatrix_cell.frameworks.base.lookup import MissingApi
from hookmatrix_cell.plugin import children, collection, execution, hookspecs, options, quick
from hookmatrix_cell.plugin.case_runner import CaseRunner, Decision
from hookmatrix_cell.plugin.hook_tables import HookTables
from hookmatrix_cell.plugin.ranks import Ranks
from hookmatrix_cell.protocol.expectations import ExpectationError, ExpectationFile
from hookmatrix_cell.protocol.job import ONLY_FILES
from hookmatrix_cell.protocol.modes import EAGER
from hookmatrix_cell.protocol.outcomes import REPEATED, Identity, Outcome, Verdict
from hookmatrix_cell.verdicts import expectations, judging
from hookmatrix_cell.verdicts.trial import Trial

if TYPE_CHECKING:
    from hookmatrix_cell.harness import Harness

_MARKERS = (
    "also_in(*families): run a case in these families of modes too",
    "eager_only: run one parameter of a case in eager mode only",
    "in_a_new_process: run a case in a process that has run nothing else",
    "needs_features(*features): run the controls of these features first",
    "needs_no_hook: the case is right even if no hook is ever registered",
    "not_in(*modes): leave out these modes",
    "not_on(*frameworks): the case does not exist for these frameworks",
    "on_two_ranks: run a case in two processes that have joined one group",
    "only_on(*frameworks): the case exists for these frameworks only",
    "raises_without_hooks: the framework rightly raises an error in this case if no hook is registered",
    "requires(*needed): the case exists only where these capabilities and kinds of hook do",
)

_USER_FILES = pytest.StashKey[list[ExpectationFile]]()
CASE_RUNNER = pytest.StashKey[CaseRunner]()
_IDENTITY = pytest.StashKey[Identity]()
_VERDICT = pytest.StashKey[Verdict]()


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add_options(parser)


def pytest_configure(config: pytest.Config) -> None:
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)
    config.pluginmanager.register(HookTables())
    options.check_options(config)
    paths = [Path(config.invocation_params.dir, path) for path in config.option.hookmatrix_expectations]
    try:
        files = [expectations.read(path, options.custom_names(config)) for path in paths]
    except ExpectationError as error:
        raise pytest.UsageError(str(error)) from error
    config.stash[_USER_FILES] = [file for file in files if file.framework == config.option.hookmatrix_framework]


def pytest_collection(session: pytest.Session) -> None:
    if session.config.option.hookmatrix_framework:
        options.check_modes(session.config)
    if children.is_child():
        children.import_framework(session.config)


@pytest.fixture
def fw(request: pytest.FixtureRequest) -> Iterator[Harness]:
    """The framework under test, in the mode of the case."""
    item = request.node
    if execution.CONDITIONS not in item.stash:
        pytest.fail("fw was asked for while the test ran; name it as an argument of the test or of a fixture")
    run = item.stash[execution.RUN] = execution.Run(_load_adapter(request.session), item.stash[execution.CONDITIONS])
    yield run.fw
    run.close()
    del item.stash[execution.RUN]
    if not children.is_child():  # there the whole trial goes to the parent, after the tear-down
        _fail_on_late_checks(run.trial, judged=run.checks_at_end)


def _fail_on_late_checks(trial: Trial, judged: int) -> None:
    """A fixture may check something as it is torn down, when the verdict is already made."""
    if len(trial.checks) > judged:
        late = Trial(checks=trial.checks[judged:], invalid=trial.invalid, mistakes=trial.mistakes)
        if problems := judging.account(late):
            pytest.fail(problems, pytrace=False)


def _load_adapter(session: pytest.Session) -> Adapter:
    stack = options.required_stack(session.config)
    try:
        return loading.load(stack)
    except Exception as error:
        session.shouldfail = (
            f"{stack.framework} cannot be loaded on {stack.device} ({type(error).__name__}: {error}); "
            "install it in this interpreter, or choose another --framework or --device"
        )
        raise


@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if collection.FIXTURE in metafunc.fixturenames and _uses_our_fixture(metafunc):
        modes = [EAGER]
        if metafunc.config.option.hookmatrix_framework:
            modes = collection.modes_of(metafunc.definition, options.spec_of(metafunc.config))
        metafunc.parametrize(
            collection.FIXTURE, [collection.ModeName(mode) for mode in modes], ids=modes, indirect=True
        )


def _uses_our_fixture(metafunc: pytest.Metafunc) -> bool:
    """Whether the test's `fw` is ours, or one of the user's that builds on ours."""
    # pytest has no public way to ask which definition of a fixture a test will get.
    for definition in reversed(metafunc._arg2fixturedefs.get(collection.FIXTURE, ())):
        if definition.func.__module__ == __name__:
            return True
        if collection.FIXTURE not in definition.argnames:
            break
    return False


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem(collector: pytest.Collector) -> Generator[None, Any, Any]:
    """A case for other frameworks is never collected, so a run without it is still a whole run."""
    nodes = yield
    framework = collector.config.option.hookmatrix_framework
    if framework is None or not isinstance(nodes, list):
        return nodes
    return [node for node in nodes if not isinstance(node, pytest.Item) or collection.exists_on(node, framework)]


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    return collection.is_left_out(collection_path, config) or None


def pytest_itemcollected(item: pytest.Item) -> None:
    by_file = item.config.stash.setdefault(collection.COLLECTED, {})
    by_file.setdefault(item.path, []).append(item)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    for item in items:
        if identity := collection.identify(item):
            item.stash[_IDENTITY] = item.hookmatrix_identity = identity  # type: ignore[attr-defined]
            if collection.runs_on_ranks(item):
                item.hookmatrix_batch = "ranks"  # type: ignore[attr-defined]
    cases = {item: item.stash[_IDENTITY] for item in items if _IDENTITY in item.stash}
    # A process that was told to collect only some files cannot tell what the whole run holds.
    if config.option.hookmatrix_quick and items and ONLY_FILES not in os.environ:
        quick.require_a_list(cases, config.option.hookmatrix_framework)
    if not cases or children.is_child():
        return
    config.stash[CASE_RUNNER] = _case_runner(config, list(cases))
    unwanted = set()
    if modes := config.option.hookmatrix_mode:
        unwanted |= {item for item, identity in cases.items() if identity.mode not in modes}
    if config.option.hookmatrix_quick:
        unwanted |= quick.left_out(cases, options.spec_of(config))
        quick.give_each_compiler_to_one_worker(cases)
    if unwanted:
        config.hook.pytest_deselected(items=[item for item in cases if item in unwanted])
        items[:] = [item for item in items if item not in unwanted]
    if config.option.hookmatrix_shuffle is not None:
        shuffled = [item for item in items if _IDENTITY in item.stash]
        random.Random(config.option.hookmatrix_shuffle).shuffle(shuffled)
        items[:] = [shuffled.pop() if _IDENTITY in item.stash else item for item in items]


def _case_runner(config: pytest.Config, cases: list[pytest.Item]) -> CaseRunner:
    stack = options.required_stack(config)
    spec = options.spec_of(config)
    custom_names = options.custom_names(config)
    catalogue = None if ONLY_FILES in os.environ else collection.catalogue(cases, spec)
    # One file may serve several cells, and so name a mode that this one lacks.
    other_modes = custom_names.union(full_spec(stack.framework).mode_names).difference(spec.mode_names)
    try:
        own = [expectations.read(path, custom_names) for path in collection.own_expectations(cases, stack.framework)]
        for file in (*own, *config.stash[_USER_FILES]):
            if file.framework != stack.framework:
                raise pytest.UsageError(f'{file.path} says framework = "{file.framework}"; make it "{stack.framework}"')
            if catalogue:
                expectations.check_names(file, catalogue, other_modes)
    except ExpectationError as error:
        raise pytest.UsageError(str(error)) from error
    files_on_ranks = {case.path for case in cases if collection.runs_on_ranks(case)}
    ranks = Ranks(config, files_on_ranks)
    config.add_cleanup(ranks.close)
    ranks_without_hooks = Ranks(config, files_on_ranks)
    config.add_cleanup(ranks_without_hooks.close)
    processes = children.Children(config, {case.path for case in cases})
    config.add_cleanup(processes.close)
    return CaseRunner(
        stack=stack,
        own=own,
        user_files=config.stash[_USER_FILES],
        ranks=ranks,
        ranks_without_hooks=ranks_without_hooks,
        children=processes,
    )


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> None:
    if children.is_child():
        children.serve(session)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    if _IDENTITY not in item.stash:
        return (yield)
    if _VERDICT in item.stash:  # from an earlier run of the same item
        del item.stash[_VERDICT]
    with execution.ending_at_a_missing_api(item):
        yield
    return None


@pytest.hookimpl(specname="pytest_runtest_setup")
def pytest_runtest_setup_controls(item: pytest.Item) -> None:
    """Run the controls after pytest has honoured skip marks, and before it sets up any fixture."""
    if _IDENTITY not in item.stash or not isinstance(item, pytest.Function):
        return
    _load_adapter(item.session)
    case_runner, identity = item.config.stash[CASE_RUNNER], item.stash[_IDENTITY]
    if decision := case_runner.decide_beforehand(item, identity):
        _end_with(item, decision)
    item.stash[execution.CONDITIONS] = case_runner.conditions(item, identity.mode or EAGER)


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef: pytest.FixtureDef[Any], request: Any) -> Generator[None, object, object]:
    try:
        return (yield)
    except MissingApi as missing:
        # pytest does this itself only for an Exception, and without it would never tear the fixture down.
        fixturedef.cached_result = (None, fixturedef.cache_key(request), (missing, missing.__traceback__))
        raise


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool | None:
    if _IDENTITY not in pyfuncitem.stash:
        return None
    case_runner = pyfuncitem.config.stash[CASE_RUNNER]
    _end_with(pyfuncitem, case_runner.decide(pyfuncitem, pyfuncitem.stash[_IDENTITY]))
    return True


def _end_with(item: pytest.Item, decision: Decision) -> None:
    """Keep the verdict, and tell pytest of any but a pass."""
    verdict = item.stash[_VERDICT] = decision.verdict
    if verdict.outcome.unexpected:
        parts = [f"{verdict.outcome.value}: {verdict.reason}", REPEATED[verdict.repeated], decision.details]
        message = "\n\n".join(filter(None, parts))
        raise pytest.fail.Exception(message, pytrace=False).with_traceback(item.stash.get(execution.SCENE, None))
    if verdict.outcome is not Outcome.PASS:
        kind = f" ({verdict.kind.value})" if verdict.kind else ""
        raise pytest.skip.Exception(f"{verdict.outcome.value}{kind}: {verdict.reason}", _use_item_location=True)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if _IDENTITY in item.stash and (report.when == "call" or not report.passed):
        verdict = None if report.when == "teardown" else item.stash.get(_VERDICT, None)
        if report.when == "setup" and report.skipped and execution.RUN in item.stash:
            verdict = _after_a_fixtures_skip(report, item.stash[execution.RUN].trial)
        report.hookmatrix_verdict = _agreeing_with(report, call, verdict)  # type: ignore[attr-defined]
    return report


def _after_a_fixtures_skip(report: pytest.TestReport, trial: Trial) -> Verdict | None:
    """A skip takes back nothing that a fixture found wrong before it."""
    if not (trial.departure() or trial.invalid or trial.mistakes):
        return None
    verdict = judging.judge(trial, None, EAGER)
    report.outcome = "failed"
    report.longrepr = verdict.reason
    return verdict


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
