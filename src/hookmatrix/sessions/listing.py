"""The cells' names, cached: reading the matrix takes as long as all the rest of `nox -l`."""

from __future__ import annotations

import contextlib
import json
import os
from pathlib import Path
from typing import NamedTuple

from hookmatrix.settings import Settings
from hookmatrix.system import resources


class Listed(NamedTuple):
    id: str
    framework: str
    device: str
    description: str


def list_cells(cache: Path) -> list[Listed]:
    settings, file = Settings.read(), cache / "cells.json"
    key = None
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        code = [
            *Path(resources.__file__).parent.with_name("matrix").glob("*.py"),
            resources.CELL_PACKAGE / "protocol/frameworks.py",
        ]
        with settings.matrix_file.open("rb") as matrix:
            key = [matrix.read(1 << 20).decode("latin-1"), settings.chip, max(path.stat().st_mtime_ns for path in code)]
        stored = json.loads(file.read_bytes())
        if stored["key"] == key:
            return [Listed(*cell) for cell in stored["cells"]]

    from hookmatrix.matrix import load_cells

    cells = [Listed(cell.id, cell.framework, cell.device, cell.description) for cell in load_cells(settings)]
    with contextlib.suppress(OSError):
        cache.mkdir(exist_ok=True)
        draft = file.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps({"key": key, "cells": cells}))
        draft.replace(file)
    return cells
