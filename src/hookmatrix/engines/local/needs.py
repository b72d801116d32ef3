"""Look for what a cell needs of the machine when no image brings it."""

from __future__ import annotations

import shutil
import subprocess
import sys

from hookmatrix.errors import CellError
from hookmatrix.matrix.cell import Cell

_HAS_HEADER = "import os, sys, sysconfig; sys.exit(not os.path.exists(sysconfig.get_path('include') + '/Python.h'))"


def check_needs(cell: Cell, python: str | None) -> None:
    """`python` is None if it has yet to be downloaded, in which case it comes with its headers."""
    missing = [need for need in cell.needs if not _is_met(need, python)]
    if missing:
        packages = [*cell.system_packages, *([f"python{cell.python or 3}-dev"] if "Python.h" in missing else [])]
        remedy = f" (on Debian or Ubuntu: apt-get install {' '.join(packages)})" if packages else ""
        raise CellError(f"this machine lacks {', '.join(missing)}; install that{remedy}, or use a container engine")


def missing_modules(python: str, *modules: str) -> str:
    code = "import importlib.util, sys; print(*(name for name in sys.argv[1:] if not importlib.util.find_spec(name)))"
    try:
        return subprocess.run([python, "-c", code, *modules], capture_output=True, text=True).stdout.strip()
    except OSError as error:
        raise CellError(f"cannot run {python}: {error.strerror}; name an interpreter with --host-python") from None


def _is_met(need: str, python: str | None) -> bool:
    if need == "Python.h":
        return python is None or _succeeds(python, "-c", _HAS_HEADER)
    if ".so" in need:
        return sys.platform != "linux" or _succeeds(sys.executable, "-c", f"import ctypes; ctypes.CDLL({need!r})")
    return shutil.which(need) is not None


def _succeeds(*command: str) -> bool:
    return subprocess.run(command, capture_output=True).returncode == 0
