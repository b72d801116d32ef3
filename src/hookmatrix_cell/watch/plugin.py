"""The pytest plugin of `run --watch`. A finding fails the test in which it happened."""

from __future__ import annotations

import importlib
import os
import shutil
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from hookmatrix_cell.protocol.watch_log import Logs, variables_to_watch
from hookmatrix_cell.protocol.watch_review import HOW_TO_ACCEPT, Rule, RuleError, describe, read_rules, review
from hookmatrix_cell.watch.session import Session


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """This is early enough for the hooks that a conftest.py registers."""
    try:
        rules = read_rules(early_config.rootpath)
    except RuleError as error:
        raise pytest.UsageError(str(error)) from error
    plugin = WatchPlugin(rules)
    early_config.pluginmanager.register(plugin, "hookmatrix-watch")
    early_config.add_cleanup(plugin.close)


class WatchPlugin:
    def __init__(self, rules: list[Rule]) -> None:
        self._rules = rules
        self._folder = Path(tempfile.mkdtemp(prefix="hookmatrix-watch-"))
        self._owner = os.getpid()
        self._logs = Logs(self._folder)
        self._environment = pytest.MonkeyPatch()
        self._hooks_seen = 0
        self._session = Session(str(self._folder), importlib.import_module)
        self._session.start()

    def pytest_collection_finish(self) -> None:
        """From now on, the processes that start are the tests' own, and not pytest's workers."""
        for name, value in variables_to_watch(self._folder, os.environ).items():
            self._environment.setenv(name, value)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        self._session.events.resume()

    # Outermost, so that no other plugin, such as that for `xfail`, can excuse a finding.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "setup" and report.passed:
            return report  # what a fixture did counts for the test
        problems = self._problems()
        if problems and report.failed:
            report.sections.append(("hookmatrix watch", problems))
        elif problems:
            report.outcome = "failed"
            report.longrepr = problems
            vars(report).pop("wasxfail", None)
        return report

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        problems = self._problems()
        if problems:
            print(f"\nOutside any test:\n{problems}")
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
        config: Any = session.config
        config.hookmatrix_hooks_seen = self._hooks_seen

    def close(self) -> None:
        self._session.stop()
        self._environment.undo()
        if os.getpid() == self._owner:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _problems(self) -> str:
        """What has been found since the last call, in this process and in its children."""
        self._session.write_counts()
        result = review(self._logs.read(), self._rules)
        self._hooks_seen += sum(row.registered for row in result.rows)
        texts = ["\n    ".join(describe(finding)) for finding in result.findings]
        if texts:
            texts.append(HOW_TO_ACCEPT)
        texts += [f"The test could not be watched. {limit.text}" for limit in result.limits if limit.is_failure]
        return "\n".join(texts)
