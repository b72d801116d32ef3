"""Watching a framework from the outside, for adapters."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from hookmatrix_cell.adapters.base import Adapter


def counted(adapter: Adapter, run: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap something that runs a compiled graph or a loaded artefact, so that each call counts as proof."""

    def counting(*args: Any, **kwargs: Any) -> Any:
        adapter.compiled_runs += 1
        return run(*args, **kwargs)

    return counting


def counting_calls(adapter: Adapter, owner: type, method: str) -> contextlib.AbstractContextManager[Any]:
    """Count calls of the method through which the framework runs its compiled graphs."""
    return mock.patch.object(owner, method, counted(adapter, getattr(owner, method)))


@contextlib.contextmanager
def native_stderr(lines: list[str]) -> Iterator[None]:
    """Collect what native code writes to standard error, then pass it on."""
    sys.stderr.flush()
    original = os.dup(2)
    with tempfile.TemporaryFile() as sink:
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original, 2)
            os.close(original)
            sink.seek(0)
            text = sink.read().decode(errors="replace")
            lines.extend(text.splitlines())
            sys.stderr.write(text)
