"""A run without hooks leaves out what `fw` would register. This notices a hook that is registered in another way."""

from __future__ import annotations

import contextlib
import re
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

_REGISTRATION = re.compile(r"register_\w*hooks?|set_all_reduce_hook|saved_tensors_hooks|InsertGradientOf|HookBackward")


@contextlib.contextmanager
def for_registrations(on_registration: Callable[[str], None]) -> Iterator[None]:
    """It uses Python's profiling function, so it replaces nothing in the framework. It cannot see compiled code."""

    def on_event(frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call":
            name = getattr(function, "__name__", "")
        elif event != "call" or frame.f_globals.get("__name__", "").startswith("hookmatrix_cell."):
            return
        elif frame.f_code.co_name == "__init__":
            name = type(frame.f_locals.get("self")).__name__
        else:
            name = frame.f_code.co_name
        if _REGISTRATION.fullmatch(name):
            on_registration(name)

    earlier = sys.getprofile()
    earlier_in_threads = threading.getprofile()
    sys.setprofile(on_event)
    threading.setprofile(on_event)
    try:
        yield
    finally:
        threading.setprofile(earlier_in_threads)
        sys.setprofile(earlier)
