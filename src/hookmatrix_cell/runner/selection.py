"""Narrow what pytest collected to this cell's modes, this shard, and what no earlier worker has finished."""

from __future__ import annotations

import difflib
import hashlib
from collections.abc import Generator

import pytest

from hookmatrix_cell.protocol import events
from hookmatrix_cell.protocol.job import Job, label
from hookmatrix_cell.protocol.outcomes import DESELECTED, Identity
from hookmatrix_cell.runner.channel import Send

# These keep pytest from collecting a test at all, so that it is never reported as deselected.
_NARROWING_OPTIONS = ("ignore", "ignore_glob", "lf", "inifilename", "noconftest", "confcutdir")
_NARROWING_SETTINGS = ("python_files", "python_classes", "python_functions", "testpaths", "norecursedirs", "addopts")
_COLLECTING_PLUGINS = ("python", "unittest", "doctest")


def identify(item: pytest.Item) -> Identity:
    return getattr(item, "hookmatrix_identity", None) or Identity(id=item.nodeid, topic=item.nodeid.partition("::")[0])


def label_of(item: pytest.Item) -> str:
    identity = identify(item)
    return label(identity.id, identity.mode)


def _names_of(item: pytest.Item) -> set[str]:
    """Its id, with or without parameters, and with or without its mode."""
    identity = identify(item)
    ids = (identity.id, identity.id.partition("[")[0])
    return {*ids, *(label(case_id, identity.mode) for case_id in ids)}


class Selection:
    """A pytest plugin."""

    def __init__(self, job: Job, finished: set[str], send: Send) -> None:
        self.job = job
        self.finished = finished
        self.send = send
        self.found: set[pytest.Item] = set()

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.found.add(item)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> Generator[None]:
        yield
        job = self.job
        dropped = self.found.difference(items)
        narrowed_by_arguments = job.quick or _narrowed_by_arguments(config)
        self._deselect(whole_suite=not narrowed_by_arguments and not job.only_files)
        chosen = list(items)
        if job.modes:
            chosen = [item for item in chosen if identify(item).mode in (None, *job.modes)]
        if job.only is not None:
            only = set(job.only)
            chosen = [item for item in chosen if label_of(item) in only or identify(item).id in only]
        whole = sorted(map(label_of, chosen))
        if job.shard:
            index, count = job.shard
            share = set(whole[index - 1 :: count])
            chosen = [item for item in chosen if label_of(item) in share]
        collected = events.Collected(
            labels=list(map(label_of, chosen)),
            total=len(whole),
            digest=hashlib.sha256("\n".join(whole).encode(errors="backslashreplace")).hexdigest()[:16],
            narrowed=bool(dropped) or job.only is not None or narrowed_by_arguments,
            batches=_batches(chosen),
        )
        self.send(collected)
        items[:] = [item for item in chosen if label_of(item) not in self.finished]

    def _deselect(self, *, whole_suite: bool) -> None:
        """A deselected case is skipped, so that every report shows it."""
        if not self.job.deselect:
            return
        names = {item: _names_of(item) for item in self.found}
        for item in self.found:
            if names[item].intersection(self.job.deselect):
                item.add_marker(pytest.mark.skip(reason=DESELECTED), append=False)
        known = set().union(*names.values())
        for name in self.job.deselect:
            if whole_suite and name not in known:
                nearest = difflib.get_close_matches(name, known, n=1)
                advice = f'did you mean "{nearest[0]}"?' if nearest else "take it out of the matrix file"
                self.send(events.Problem(message=f'deselect: this cell has no case "{name}"; {advice}'))


def _batches(items: list[pytest.Item]) -> list[list[str]]:
    """A plugin puts items into one batch by giving them the same `hookmatrix_batch`."""
    batches: dict[str, list[str]] = {}
    for item in items:
        if name := getattr(item, "hookmatrix_batch", None):
            batches.setdefault(name, []).append(label_of(item))
    return list(batches.values())


def _narrowed_by_arguments(config: pytest.Config) -> bool:
    if config.args_source is pytest.Config.ArgsSource.ARGS:
        return True
    if any(config.getoption(name, None) for name in _NARROWING_OPTIONS):
        return True
    overridden = [setting.partition("=")[0].strip() for setting in config.getoption("override_ini", None) or ()]
    if any(name in _NARROWING_SETTINGS or name.startswith("collect_") for name in overridden):
        return True
    return any(map(config.pluginmanager.is_blocked, _COLLECTING_PLUGINS))
