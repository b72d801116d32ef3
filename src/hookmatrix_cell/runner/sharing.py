"""pytest's loop in one of several workers: run the cases that the supervisor hands out."""

from __future__ import annotations

import pytest

from hookmatrix_cell.runner.channel import Channel
from hookmatrix_cell.runner.selection import label_of


class Sharing:
    """A pytest plugin."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel

    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if session.config.option.collectonly:
            return None
        items = {label_of(item): item for item in session.items}
        # pytest must know the next case, in order to keep the fixtures that both share.
        following = self._ask(items)
        while following is not None:
            item, following = following, self._ask(items)
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
            if session.shouldfail:
                raise session.Failed(session.shouldfail)
            if session.shouldstop:
                raise session.Interrupted(session.shouldstop)
        return True

    def _ask(self, items: dict[str, pytest.Item]) -> pytest.Item | None:
        label = self.channel.next_case()
        return None if label is None else items[label]
