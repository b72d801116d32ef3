"""From matrix.yaml to cells."""

from __future__ import annotations

import dataclasses
from typing import Any

from hookmatrix.matrix.cell import Cell
from hookmatrix.settings import Settings


def load_cells(settings: Settings) -> list[Cell]:
    """The matrix's cells, with the user's settings laid over them."""
    # The parser and the schema are slow to import, and most commands that read results need neither.
    from hookmatrix.matrix.document import read_document
    from hookmatrix.matrix.expansion import Expansion
    from hookmatrix.matrix.validation import validate

    document = read_document(settings.matrix_file)
    return [_with_settings(cell, settings) for cell in Expansion(document, validate(document), settings.chip).cells()]


def _with_settings(cell: Cell, settings: Settings) -> Cell:
    names = ("base_image", "suite", "case_timeout", "cell_timeout", "libraries")
    changes: dict[str, Any] = {name: value for name in names if (value := getattr(settings, name)) is not None}
    return dataclasses.replace(cell, **changes)
