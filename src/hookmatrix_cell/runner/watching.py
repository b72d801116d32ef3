"""Pass on the evidence that the tests were watched."""

from __future__ import annotations

import pytest

from hookmatrix_cell.protocol import events
from hookmatrix_cell.runner.channel import Send


class WatchEvidence:
    """A pytest plugin."""

    def __init__(self, send: Send) -> None:
        self.send = send

    def pytest_unconfigure(self, config: pytest.Config) -> None:
        hooks = getattr(config, "hookmatrix_hooks_seen", None)  # the watcher sets it only if it could watch
        if hooks is not None:
            self.send(events.Watched(hooks=hooks))
