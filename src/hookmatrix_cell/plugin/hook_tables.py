"""The table of hooks by modes, for each case that compares a model with eager mode."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import pytest

from hookmatrix_cell.protocol.hook_table import hook_table


class HookTables:
    def __init__(self) -> None:
        self._identities: dict[str, Any] = {}
        self._by_case: dict[str, dict[str, Mapping[str, str]]] = defaultdict(dict)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._identities = {item.nodeid: getattr(item, "hookmatrix_identity", None) for item in session.items}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        identity = self._identities.get(report.nodeid)
        verdict = getattr(report, "hookmatrix_verdict", None)
        if identity and verdict and report.when != "teardown":
            self._by_case[identity.id][identity.mode] = verdict.hooks or {}

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for case, by_mode in self._by_case.items():
            if not any(by_mode.values()):
                continue
            terminalreporter.write_sep("-", f"hooks by modes: {case}")
            rows = hook_table(by_mode)
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            for row in rows:
                terminalreporter.write_line("  ".join(map(str.ljust, row, widths)).rstrip())
