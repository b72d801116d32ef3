"""The pytest plugin that hunts: `pytest tests/hooks -p hookmatrix_cell.hunt.plugin --framework torch`.

It collects one search for each mode in place of the suite's cases, and takes only the expectations from the suite.
Under the cell's runner, each finding is also reported as a case of its own, as soon as it is made.
"""

from __future__ import annotations

import dataclasses
import itertools
import json
import os
from collections.abc import Generator
from typing import Any

import pytest

from hookmatrix_cell.frameworks import FRAMEWORKS, loading
from hookmatrix_cell.hunt import scripts, wording
from hookmatrix_cell.hunt.mode_runner import HuntError
from hookmatrix_cell.hunt.searches import Hunt
from hookmatrix_cell.plugin import options
from hookmatrix_cell.protocol import events
from hookmatrix_cell.protocol.expectations import ExpectationError
from hookmatrix_cell.protocol.hunt import SEARCH, Finding, HuntJob, HuntReport, Standing
from hookmatrix_cell.protocol.job import WORKERS
from hookmatrix_cell.protocol.outcomes import Identity, Outcome, Verdict
from hookmatrix_cell.runner.channel import print_problems
from hookmatrix_cell.runner.recorder import Recorder
from hookmatrix_cell.verdicts import expectations

pytest_plugins = ["hookmatrix_cell.plugin"]

_HUNT = pytest.StashKey[Hunt]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("hookmatrix").addoption
    add("--programs", type=int, metavar="N", help="end the hunt in each mode after N programs have run")
    add("--ignore-trigger", action="append", default=[], metavar="CASE", help="do not steer round this case")
    add("--hunt-job", default="{}", metavar="JSON", help="what `hookmatrix hunt` asks of the cell")


def pytest_ignore_collect() -> bool:
    return True


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(session: pytest.Session, config: pytest.Config, items: list[pytest.Item]) -> None:
    job = HuntJob.from_fields(json.loads(config.option.hunt_job))
    shards = job.parts
    job = dataclasses.replace(job, parts=shards * int(os.environ.get(WORKERS, "1")))
    hunt = config.stash[_HUNT] = _prepare(config, job)
    config.add_cleanup(hunt.close)
    found: list[_Item] = [_Replay.of(session, finding) for finding in job.replays]
    if not found:
        modes = _modes_to_search(config)
        for mode, part in itertools.product(modes, range(job.parts)):
            search = _Search.of(session, mode, part, job.parts)
            # Each worker gets one batch, and divides the hunt's time among its searches.
            search.hookmatrix_batch = f"worker {part // shards}"
            found.append(search)
    for item in found:
        config.hook.pytest_itemcollected(item=item)
    wanted = config.option.hookmatrix_mode
    # A failure in a compiled mode can end as an eager script, so --mode says nothing of what to replay.
    items[:] = [item for item in found if job.replays or not wanted or item.hookmatrix_identity.mode in wanted]


def _modes_to_search(config: pytest.Config) -> list[str]:
    offered = options.spec_of(config).mode_names
    modes = [mode for mode in offered if loading.syntax_of(options.required_stack(config), mode).can_be_searched]
    for mode in config.option.hookmatrix_mode:
        if mode in offered and mode not in modes:
            raise pytest.UsageError(f"--mode: a hunt cannot search {mode} mode; choose among {', '.join(modes)}")
    return modes


def _prepare(config: pytest.Config, job: HuntJob) -> Hunt:
    option = config.option
    framework = option.hookmatrix_framework
    if framework is None:
        raise pytest.UsageError(f"a hunt needs --framework; choose among {', '.join(FRAMEWORKS)}")
    if option.programs is not None and option.programs < 1:
        raise pytest.UsageError(f"--programs: {option.programs} is not a number of programs; give 1 or more")
    own = sorted(config.rootpath.rglob(f"expectations/{framework}.toml"))
    users = [config.invocation_params.dir / path for path in option.hookmatrix_expectations]
    try:
        layers = [expectations.read(path, options.custom_names(config)) for path in (*own, *users)]
        return Hunt(
            job=job,
            stack=options.required_stack(config),
            layers=[layer for layer in layers if layer.framework == framework],
            ignored_cases=option.ignore_trigger,
            most_programs=option.programs,
        )
    except (ExpectationError, HuntError) as error:
        raise pytest.UsageError(str(error)) from error


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if isinstance(item, _Item) and report.when == "call" and item.verdict:
        report.hookmatrix_verdict = item.verdict  # type: ignore[attr-defined]
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session: pytest.Session) -> Generator[None, object, object]:
    result = yield
    searches = [item for item in session.items if isinstance(item, _Search) and item.verdict]
    if searches and not any(item.programs_run for item in searches):
        reason = searches[0].verdict and searches[0].verdict.reason
        _send(session.config, events.Problem(message=f"no program ran: {reason}"))
    return result


def _send(config: pytest.Config, event: events.Event) -> None:
    """Tell the supervisor, if there is one."""
    recorders = [plugin for plugin in config.pluginmanager.get_plugins() if isinstance(plugin, Recorder)]
    send = recorders[0].send if recorders else print_problems
    send(event)


class _Item(pytest.Item):
    hookmatrix_identity: Identity
    verdict: Verdict | None = None

    def conclude(self, verdict: Verdict, details: str = "") -> None:
        self.verdict = verdict
        if verdict.outcome.unexpected:
            pytest.fail("\n\n".join(filter(None, [verdict.reason, details])), pytrace=False)

    def reportinfo(self) -> tuple[Any, int | None, str]:
        return self.path, None, self.name


class _Search(_Item):
    mode: str
    part: int
    hookmatrix_batch: str
    hookmatrix_is_long = True
    programs_run = 0

    @classmethod
    def of(cls, session: pytest.Session, mode: str, part: int, parts: int) -> _Search:
        """With several shards or workers, each mode's sequence is shared out among as many searches."""
        name = SEARCH if parts == 1 else f"{SEARCH}[{part + 1}]"
        item = cls.from_parent(session, name=f"{name}@{mode}")
        item.mode = mode
        item.part = part
        summary = "Generated programs give what the NumPy reference gives."
        item.hookmatrix_identity = Identity(id=name, mode=mode, topic=SEARCH, summary=summary)
        return item

    def runtest(self) -> None:
        following = self.session.items[self.session.items.index(self) :]
        searches_left = sum(getattr(item, "hookmatrix_batch", None) == self.hookmatrix_batch for item in following)
        try:
            report = self.config.stash[_HUNT].search(
                self.mode, self.part, searches_left, on_finding=self._on_finding, on_progress=self._on_progress
            )
        except HuntError as error:
            self.conclude(Verdict(outcome=Outcome.ERROR, reason=str(error)))
            return
        self.programs_run = report.ran
        print(f"\n{self.name}: {wording.account(report)}")
        texts = [finding.script for finding in report.findings if finding.fails_the_run]
        self.conclude(wording.verdict_of_search(report), "\n".join(texts))

    def _on_finding(self, finding: Finding) -> None:
        identity = wording.identity_of(finding)
        verdict = wording.verdict_of_finding(finding)
        if verdict.cause:
            record = expectations.cause_record(self.config.stash[_HUNT].layers, verdict.cause)
            verdict = dataclasses.replace(verdict, cause_record=record)
        _send(self.config, events.CaseEnded(**vars(identity), **vars(verdict), nodeid=self.nodeid))

    def _on_progress(self, report: HuntReport) -> None:
        _send(self.config, events.Progress(text=f"{self.mode}: {wording.tally(report)}"))


class _Replay(_Item):
    finding: Finding

    @classmethod
    def of(cls, session: pytest.Session, finding: Finding) -> _Replay:
        item = cls.from_parent(session, name=f"{finding.name}@{finding.mode}")
        item.finding = finding
        item.hookmatrix_identity = wording.identity_of(finding)
        return item

    def runtest(self) -> None:
        status, output = scripts.run_script(self.finding.script, self.config.stash[_HUNT].job.longest_wait)
        print(output)
        if status == 0 and self.finding.standing is Standing.NOT_REPLAYED:
            reason = "the script did not show the failure in the hunt either; hunt again with the same --seed"
            self.conclude(Verdict(outcome=Outcome.ERROR, reason=reason))
        elif status == 0:
            self.conclude(Verdict(outcome=Outcome.PASS))
        elif status == 1:
            self.conclude(wording.verdict_of_finding(dataclasses.replace(self.finding, standing=Standing.NEW)))
        else:
            self.conclude(Verdict(outcome=Outcome.ERROR, reason="the script could not tell; see its output"), output)
