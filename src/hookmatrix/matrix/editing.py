"""Add to a matrix file. It is edited as text, which keeps every line and comment that it has."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from hookmatrix.errors import UsageError
from hookmatrix.matrix import load_cells
from hookmatrix.matrix.cell import normal_name
from hookmatrix.matrix.document import Location, read_document
from hookmatrix.settings import Settings
from hookmatrix.system import resources

SECTIONS = ("devices", "frameworks", "cells")
_COMMENTS = {
    "install": "Put on top of each cell.",
    "suite": "Your own tests. Leave the value out to run the hook suite.",
}

Names = Mapping[str, Collection[str]]
"""The names of the blocks in each section."""


def names_in(path: Path) -> dict[str, list[str]]:
    data = read_document(path).data
    names = {}
    for section in SECTIONS:
        blocks = data.get(section) or []
        if isinstance(blocks, str):  # one name can stand for a list of them
            blocks = [blocks]
        names[section] = list(map(normal_name, blocks))
    return names


def built_in_with(frameworks: Collection[str], devices: Collection[str]) -> str:
    """The built-in matrix without the blocks that were not chosen."""
    text = _built_in()
    cells = [f"{framework}_{device}" for framework in frameworks for device in devices]
    kept = {*frameworks, *devices, *cells}
    for names in names_in(resources.DEFAULT_MATRIX).values():
        for name in set(names) - kept:
            text = text.replace(_block(name), "")
    return text.removesuffix("\ncells:\n")


def missing_blocks(present: Names, frameworks: Collection[str], devices: Collection[str]) -> dict[str, list[str]]:
    """The built-in blocks that a matrix needs in order to have these frameworks and devices too."""
    built_in = names_in(resources.DEFAULT_MATRIX)
    old_cells = {f"{framework}_{device}" for framework in present["frameworks"] for device in present["devices"]}
    cells = {
        f"{framework}_{device}"
        for framework in (*present["frameworks"], *frameworks)
        for device in (*present["devices"], *devices)
    }
    wanted = {"frameworks": frameworks, "devices": devices, "cells": cells - old_cells}
    return {
        section: [name for name in built_in[section] if name in wanted[section] and name not in present[section]]
        for section in SECTIONS
    }


def key_lines(keys: Mapping[str, object]) -> str:
    """JSON is YAML too, and has quotes where those are needed."""
    return "".join(f"{key}: {json.dumps(value)}  # {_COMMENTS[key]}\n" for key, value in keys.items())


def with_additions(path: Path, keys: Mapping[str, object], blocks: Names) -> bytes:
    """The file with these keys at its top level, and these built-in blocks. Raise UsageError if that goes wrong."""
    old = path.read_bytes()
    if b"\0" in old:
        raise UsageError(f"{path} is in UTF-16, to which nothing can be added; save it as UTF-8")
    newline = b"\r\n" if b"\r\n" in old else b"\n"
    lines = old.splitlines()
    places = read_document(path).lines
    # Each text goes before the line of this index.
    additions = [(_end_of(("schema",), places, lines), key_lines(keys))]
    for section, names in blocks.items():
        text = "".join(map(_block, names))
        if (section,) in places:
            additions.append((_end_of((section,), places, lines), _indented(text, section, places, lines)))
        elif text:
            additions.append((len(lines), f"\n{section}:\n{text}"))
    additions.sort(key=lambda addition: addition[0])
    for index, text in reversed(additions):
        lines[index:index] = text.encode().splitlines()
    new = b"".join(line + newline for line in lines)

    try:
        _check(new)
    except UsageError as error:
        texts = "".join(f"{section}:\n{''.join(map(_block, names))}" for section, names in blocks.items() if names)
        cause = str(error).partition(": ")[2]
        raise UsageError(
            f"{path} is unchanged, since it would not be valid with the new lines ({cause}); "
            f"add these to it by hand:\n{key_lines(keys)}{texts}"
        ) from None
    return new


def _end_of(key: tuple[str], places: Mapping[Location, int], lines: list[bytes]) -> int:
    """The index of the line after a top-level key's value. Comments before the next key belong to that one."""
    later = [line - 1 for place, line in places.items() if len(place) == 1 and line > places[key]]
    end = min(later, default=len(lines))
    while not lines[end - 1].strip() or lines[end - 1].startswith(b"#"):
        end -= 1
    return end


def _indented(text: str, section: str, places: Mapping[Location, int], lines: list[bytes]) -> str:
    """As deep as the blocks that the section has."""
    own = [lines[line - 1] for place, line in places.items() if place[0] == section and len(place) == 2]
    if not own:
        return text
    depth = len(own[-1]) - len(own[-1].lstrip())
    return re.sub(r"(?m)^  ", " " * depth, text)


def _check(content: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "matrix.yaml")
        draft.write_bytes(content)
        load_cells(Settings(matrix=draft))


def _built_in() -> str:
    return resources.DEFAULT_MATRIX.read_text(encoding="utf-8")


def _block(name: str) -> str:
    match = re.search(rf"(?m)^  {name}:.*\n(?:    .*\n)*", _built_in())
    assert match
    return match[0]
