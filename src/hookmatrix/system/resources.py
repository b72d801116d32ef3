"""The files that ship with hookmatrix: inside the package in a wheel, at the top of a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parents[1]

DEFAULT_MATRIX = _ROOT / "matrix.yaml"
DOCKER = _ROOT / "docker"
HOOK_SUITE = _ROOT / "tests" / "hooks"
LIBRARY_SUITE = _ROOT / "tests" / "libraries"
IMPORT_ROOT = _PACKAGE.parent
CELL_PACKAGE = IMPORT_ROOT / "hookmatrix_cell"
