"""Python imports this as it starts, because `hookmatrix watch` puts this folder first on PYTHONPATH.

It starts the watcher and then steps aside: the program finds its own path, modules and sitecustomize.
"""

# ruff: noqa: PTH120 (pathlib is not loaded yet)

import os
import sys

_PACKAGE = "hookmatrix_cell"
_FOLDER = os.path.dirname(__file__)
_private_modules = {_PACKAGE: type(sys)(_PACKAGE)}
_private_modules[_PACKAGE].__path__ = [os.path.dirname(os.path.dirname(_FOLDER))]


def _take_out_package() -> "dict[str, ModuleType]":
    names = [name for name in list(sys.modules) if name.partition(".")[0] == _PACKAGE]
    return {name: sys.modules.pop(name) for name in names}


def _import_privately(name: str) -> "ModuleType":
    """The program may have no hookmatrix, or another one. So ours is in sys.modules only while it is imported."""
    programs_own = _take_out_package()
    sys.modules.update(_private_modules)
    try:
        __import__(name)
        return sys.modules[name]
    finally:
        _private_modules.update(_take_out_package())
        sys.modules.update(programs_own)


TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

sys.path[:] = [entry for entry in sys.path if entry != _FOLDER]
sys.path_importer_cache.pop(_FOLDER, None)
_log_folder = os.environ.get("_HOOKMATRIX_WATCH")
if _log_folder and sys.version_info >= (3, 10):
    _import_privately("hookmatrix_cell.watch.session").Session(_log_folder, _import_privately).start()

# If the program has no sitecustomize of its own, this raises the ImportError that Python expects.
del sys.modules["sitecustomize"]
__import__("sitecustomize")
