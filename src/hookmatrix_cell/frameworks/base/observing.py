"""Watching a framework from the outside, for adapters."""

from __future__ import annotations

import contextlib
import cProfile
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from hookmatrix_cell.frameworks.base.adapter import Adapter


def counted(adapter: Adapter, run: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap something that runs a compiled graph or a loaded artefact, so that each call counts as proof."""

    def counting(*args: Any, **kwargs: Any) -> Any:
        adapter.compiled_runs += 1
        return run(*args, **kwargs)

    return counting


@contextlib.contextmanager
def counting_calls(adapter: Adapter, *functions: Callable[..., Any]) -> Iterator[None]:
    """Count calls of the functions through which the framework runs its compiled graphs, and replace none of them.

    Python's own profiler does that. A profile function of ours would be a frame for a compiler to trace.
    """
    codes = [inspect.unwrap(function).__code__ for function in functions]
    with cProfile.Profile(subcalls=False, builtins=False) as profile:
        yield
    adapter.compiled_runs += sum(entry.callcount for entry in profile.getstats() if entry.code in codes)
