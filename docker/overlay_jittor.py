"""Let Jittor use the kernels that it compiled without the overlay. overlay.py has Python call `start` at start-up.

A kernel's key holds the command that compiled it, and that starts with the interpreter's path. Jittor takes the path
from sys.executable and has no variable for it, so the flag is set as soon as its compiler module has been imported.
"""

from __future__ import annotations

import importlib.machinery
import os
import sys
from typing import Any


def start(python_below: str) -> None:
    # As Jittor does, prefer python3.11 to python3.
    versioned = f"{python_below}.{sys.version_info.minor}"
    sys.meta_path.insert(0, _Finder(versioned if os.path.isfile(versioned) else python_below))  # noqa: PTH113


class _Finder:
    def __init__(self, python: str) -> None:
        self._python = python

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name != "jittor.compiler":
            return None
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_set_path(module: Any) -> None:
            execute(module)
            module.flags.python_path = self._python

        spec.loader.exec_module = execute_and_set_path
        return spec
