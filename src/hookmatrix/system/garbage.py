"""Python's search for cycles."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def no_collection() -> Iterator[None]:
    """For a short command that reads large results. They have no cycles, and the search takes half of its time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
