"""Notice when Python imports another copy of what --install put in the overlay.

overlay.py has every interpreter of the overlay call `start`, so the child processes of a test are covered too.
"""

from __future__ import annotations

import filecmp
import functools
import json
import os
import sys
from pathlib import Path
from typing import Any

NOTES = "HOOKMATRIX_OTHER_COPIES"
"""The variable that names a file. The cell's runner reports each line of that file as an error of the cell."""


def start(record: str) -> None:
    """The record gives the file of each module, for each package that --install named."""
    # Python may read a virtual environment's .pth files twice.
    if not any(isinstance(finder, _Watcher) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Watcher(json.loads(Path(record).read_text(encoding="utf-8"))))


class _Watcher:
    """Finds nothing itself. It checks what the finders after it find."""

    def __init__(self, packages: dict[str, dict[str, str]]) -> None:
        self._installed = {
            module: (package, file) for package, modules in packages.items() for module, file in modules.items()
        }

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._installed or self not in sys.meta_path:
            return None
        package, file = self._installed[name]
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                _report(difference(package, name, file, spec.origin))
                return spec
        return None


def _report(message: str | None) -> None:
    if message is None:
        return
    # A process with an environment of its own cannot reach the runner, so it must not go on with the wrong code.
    if NOTES not in os.environ:
        raise ImportError(message)
    with Path(os.environ[NOTES]).open("a", encoding="utf-8", errors="backslashreplace") as notes:
        notes.write(f"{message}\n")


def difference(package: str, module: str, installed: str, found: str | None) -> str | None:
    """A message if the file that was found holds other code than the installed one."""
    if found is not None and _same_code(installed, os.path.realpath(found)):
        return None
    return (
        f"{package} was installed as {installed}, but `import {module}` finds {found}, which differs; "
        "keep that copy off the import path, for example by naming only the tests' folder with --suite"
    )


@functools.cache
def _same_code(installed: str, found: str) -> bool:
    """An exact copy will do, as in `--install . --suite .`."""
    one, other = Path(installed).resolve(), Path(found)
    if one == other:
        return True
    if one.name != other.name or not other.is_file():
        return False
    if one.stem != "__init__":
        return filecmp.cmp(one, other, shallow=False)
    names = _file_names(one.parent)
    if names != _file_names(other.parent):
        return False
    return all(filecmp.cmp(one.parent / name, other.parent / name, shallow=False) for name in names)


def _file_names(folder: Path) -> set[Path]:
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path for path in files if "__pycache__" not in path.parts}
