"""Telling an adapter's own errors from the framework's. Only the framework's can be a departure."""

from __future__ import annotations

import contextlib
import linecache
import re
import traceback
from collections.abc import Iterator
from types import FrameType

_PRIVATE_NAME = re.compile(r"(?<!\bself)\._[A-Za-z]")
_IMPORT_MACHINERY = ("importlib", "_frozen_importlib")


class AdapterError(BaseException):
    """The adapter does not fit this version. Not an Exception, so that neither a case nor a compiler can swallow it."""


@contextlib.contextmanager
def private_names() -> Iterator[None]:
    """For a block that relies on a framework's private names, and runs no hook and no model."""
    try:
        yield
    except Exception as error:
        raise AdapterError(f"{type(error).__name__}: {error}") from error


def is_adapters_own(error: BaseException, adapter_class: type) -> bool:
    """Whether an error, or one that it wraps, arose where the adapter imports a module or uses a private name."""
    modules = {base.__module__ for base in adapter_class.__mro__}
    seen: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and cause not in seen:
        if isinstance(cause, AdapterError) or _arose_in(cause, modules):
            return True
        seen.append(cause)
        cause = cause.__cause__ or cause.__context__
    return False


def _arose_in(error: BaseException, modules: set[str]) -> bool:
    frames = [(frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if not _only_looks_up(frame)]
    if not frames:
        return False
    frame, line = frames[-1]
    module = frame.f_globals.get("__name__", "")
    if module not in modules and not module.startswith(f"{__package__}."):
        return False
    if isinstance(error, ImportError | NameError):
        return True
    if isinstance(error, AttributeError) and re.search(r"""['"]_[A-Za-z]""", str(error)):
        return True
    return bool(_PRIVATE_NAME.search(linecache.getline(frame.f_code.co_filename, line)))


def _only_looks_up(frame: FrameType) -> bool:
    """Whether the frame finds a name on behalf of its caller."""
    module = frame.f_globals.get("__name__", "")
    return frame.f_code.co_name == "__getattr__" or module.startswith((*_IMPORT_MACHINERY, "unittest.mock"))
