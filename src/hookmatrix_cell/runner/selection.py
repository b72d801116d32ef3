"""Narrow what pytest collected to this cell's modes, this shard, and what no earlier worker has finished."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Generator

import pytest

from hookmatrix_cell.protocol.job import Job, label
from hookmatrix_cell.protocol.outcomes import Identity


def identify(item: pytest.Item) -> Identity:
    return getattr(item, "hookmatrix_identity", None) or Identity(id=item.nodeid, topic=item.nodeid.partition("::")[0])


def _label(item: pytest.Item) -> str:
    identity = identify(item)
    return label(identity.id, identity.mode)


class Selection:
    """A pytest plugin."""

    def __init__(self, job: Job, finished: set[str], send: Callable[..., None]) -> None:
        self.job = job
        self.finished = finished
        self.send = send
        self.filtered = False

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        self.filtered |= bool(items)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> Generator[None]:
        yield
        job = self.job
        chosen = [item for item in items if not job.modes or identify(item).mode in (None, *job.modes)]
        if job.only is not None:
            only = set(job.only)
            chosen = [item for item in chosen if _label(item) in only or identify(item).id in only]
        whole = sorted(map(_label, chosen))
        if job.shard:
            index, count = job.shard
            share = set(whole[index - 1 :: count])
            chosen = [item for item in chosen if _label(item) in share]
        self.send(
            "collected",
            ids=list(map(_label, chosen)),
            digest=hashlib.sha256("\n".join(whole).encode(errors="backslashreplace")).hexdigest()[:16],
            filtered=self.filtered or job.only is not None or _narrowed_by_arguments(config),
        )
        items[:] = [item for item in chosen if _label(item) not in self.finished]


def _narrowed_by_arguments(config: pytest.Config) -> bool:
    options = ("--ignore", "--ignore-glob")
    return config.args_source is pytest.Config.ArgsSource.ARGS or any(config.getoption(name, None) for name in options)
