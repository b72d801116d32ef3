"""Which pytest items are cases, and which cases and expectations a suite holds."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pytest

from hookmatrix_cell.adapters import EAGER, Framework
from hookmatrix_cell.protocol.outcomes import Identity

FIXTURE = "fw"


def modes_of(definition: pytest.Item, framework: Framework) -> list[str]:
    """Every case runs in eager mode, and in the families of modes that its `also_in` mark names."""
    families = {"compiled": framework.compiled, "saved": framework.saved}
    mark = definition.get_closest_marker("also_in")
    wanted = mark.args if mark else ()
    for family in wanted:
        if family not in families:
            raise pytest.UsageError(f'{definition.nodeid}: also_in("{family}") is unknown; use "compiled" or "saved"')
    return [EAGER, *(mode for family, modes in families.items() if family in wanted for mode in modes)]


class Mode(str):
    """The parameter that marks an item as one of ours, whatever other fixtures are called."""

    __slots__ = ()


def identify(item: pytest.Item) -> Identity | None:
    callspec = getattr(item, "callspec", None)
    if not isinstance(item, pytest.Function) or callspec is None or not isinstance(callspec.params.get(FIXTURE), Mode):
        return None
    mode = str.__str__(callspec.params[FIXTURE])
    parameters = callspec.id.removesuffix(mode).removesuffix("-")
    return Identity(
        id=item.originalname.removeprefix("test_") + (f"[{parameters}]" if parameters else ""),
        mode=mode,
        topic=item.path.stem.removeprefix("test_"),
        summary=" ".join((inspect.getdoc(item.obj) or "").partition("\n\n")[0].split()) or None,
    )


def catalogue(cases: Sequence[pytest.Item]) -> dict[str, list[str]]:
    """The modes of every case in the folders of these cases, whether or not it was asked for."""
    modes: dict[str, list[str]] = {}
    homes: dict[str, str] = {}
    for item in _whole_suite(cases):
        identity = identify(item)
        if identity and identity.mode:
            home = f"{item.path}::{item.nodeid.partition('::')[2].partition('[')[0]}"
            if homes.setdefault(identity.id, home) != home:
                raise pytest.UsageError(f'{homes[identity.id]} and {home} share the id "{identity.id}"; rename one')
            modes.setdefault(identity.id, []).append(identity.mode)
    return modes


def own_expectations(cases: Sequence[pytest.Item], framework: str) -> list[Path]:
    """The files `expectations/<framework>.toml` that lie beside these cases."""
    paths = sorted({case.path.parent / "expectations" / f"{framework}.toml" for case in cases})
    return [path for path in paths if path.exists()]


def _whole_suite(cases: Sequence[pytest.Item]) -> Iterator[pytest.Item]:
    files = {case.path: module for case in cases if (module := case.getparent(pytest.Module))}
    for folder, sibling in {path.parent: module for path, module in files.items()}.items():
        assert sibling.parent is not None
        for path in sorted({*folder.glob("test_*.py"), *(path for path in files if path.parent == folder)}):
            if path in files or FIXTURE in path.read_text(encoding="utf-8", errors="replace"):
                yield from _items([pytest.Module.from_parent(sibling.parent, path=path)])


def _items(nodes: Iterable[pytest.Item | pytest.Collector]) -> Iterator[pytest.Item]:
    for node in nodes:
        if isinstance(node, pytest.Item):
            yield node
            continue
        try:
            yield from _items(node.collect())
        except pytest.skip.Exception:
            continue
        except pytest.Collector.CollectError as error:
            raise pytest.UsageError(f"{node.path} cannot be collected, so its cases are unknown:\n{error}") from error
