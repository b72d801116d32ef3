"""Which cases --quick leaves out. The file `quick/<framework>.txt` in a folder lists the cases to keep there.

Each line holds a mode, the id of a case without its parameters, and then each of the parameters to keep.
"""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from pathlib import Path

import pytest

from hookmatrix_cell.protocol.modes import EAGER
from hookmatrix_cell.protocol.outcomes import Identity
from hookmatrix_cell.protocol.spec import Spec


def list_path(folder: Path, framework: str) -> Path:
    return folder / "quick" / f"{framework}.txt"


def read_list(path: Path) -> dict[str, set[str]]:
    """The ids of the listed cases, by mode."""
    listed: dict[str, set[str]] = {}
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        if not line.strip() or line.startswith("#"):
            continue
        try:
            mode, name, *parameters = shlex.split(line)
        except ValueError as error:
            raise pytest.UsageError(f"{path}:{number}: write a mode, a case, and then any parameters") from error
        ids = [f"{name}[{each}]" for each in parameters] or [name]
        listed.setdefault(mode, set()).update(ids)
    return listed


def require_a_list(cases: Mapping[pytest.Item, Identity], framework: str | None) -> None:
    """Without any list, --quick would run everything and call that quick."""
    if framework is None or not any(list_path(item.path.parent, framework).exists() for item in cases):
        raise pytest.UsageError(
            "--quick picks among the cases of the built-in hook suite, for the built-in frameworks, "
            "and this run has none of those; run without --quick"
        )


def left_out(cases: Mapping[pytest.Item, Identity], spec: Spec) -> set[pytest.Item]:
    """The cases of a folder that has no list, such as the user's extra cases, all run."""
    unwanted = set()
    for folder in {item.path.parent for item in cases}:
        path = list_path(folder, spec.name)
        if not path.exists():
            continue
        kept = _for_every_mode(read_list(path), spec)
        for item, identity in cases.items():
            mode = spec.mode(identity.mode or EAGER)
            # A slow mode runs only on request, and has only a few cases.
            if item.path.parent == folder and not mode.is_slow and identity.id not in kept[mode.name]:
                unwanted.add(item)
    return unwanted


def give_each_compiler_to_one_worker(cases: Mapping[pytest.Item, Identity]) -> None:
    """With so few cases, much of a mode's time is its compiler's start and its controls, which each worker pays."""
    for item, identity in cases.items():
        if identity.mode != EAGER and not hasattr(item, "hookmatrix_batch"):
            item.hookmatrix_batch = identity.mode  # type: ignore[attr-defined]


def _for_every_mode(listed: Mapping[str, set[str]], spec: Spec) -> dict[str, set[str]]:
    """The list is made on the CPU. A card's mode, or the user's, keeps what any mode of its family keeps."""
    kept = {}
    for mode in spec.modes:
        of_family = [listed.get(name, set()) for name in spec.modes_in(mode.family)]
        kept[mode.name] = listed.get(mode.name) or set().union(*of_family)
    return kept
