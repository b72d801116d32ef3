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
        given = (items[label] for portion in iter(self.channel.next_cases, []) for label in portion)
        item = next(given, None)
        while item is not None:
            # pytest must know the next case, in order to keep the fixtures that both share. A long case does without,
            # since the next would wait for it while another worker has nothing to do.
            following = None if getattr(item, "hookmatrix_is_long", False) else next(given, None)
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
            if session.shouldfail:
                raise session.Failed(session.shouldfail)
            if session.shouldstop:
                raise session.Interrupted(session.shouldstop)
            item = following or next(given, None)
        return True
