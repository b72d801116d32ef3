"""Proof that torch.compile ran a graph and gave no code up. It is all read from the outside."""

from __future__ import annotations

import contextlib
import cProfile
import importlib
import logging
import pkgutil
import sys
from collections.abc import Iterator, Mapping
from types import CodeType

from hookmatrix_cell.frameworks.base.adapter import Adapter
from hookmatrix_cell.frameworks.base.blame import private_names
from hookmatrix_cell.protocol.modes import Mode

_GIVING_UP = ("WON'T CONVERT", "torch._dynamo hit config.")


@contextlib.contextmanager
def counting_graphs(adapter: Adapter, mode: Mode) -> Iterator[None]:
    """Python's own profiler sees which code runs. A profile function of ours would be a frame for Dynamo to trace."""
    profile = cProfile.Profile(subcalls=False, builtins=False)
    with contextlib.ExitStack() as stack:
        stack.enter_context(_noting_logged_fallbacks(adapter.fallbacks))
        stack.enter_context(_noting_declined_graphs(adapter.fallbacks))
        stack.enter_context(profile)
        if mode.proof is None:  # to Dynamo, recording a CUDA graph is compiling too
            stack.enter_context(_paused_while_compiling(profile))
        yield

    codes = [entry.code for entry in profile.getstats() if isinstance(entry.code, CodeType)]
    if not any(map(_calls_a_graph, codes)):
        return
    if mode.proof is None or _code_of(mode.proof) in codes:
        adapter.compiled_runs += 1
    else:
        adapter.runs_without_backend += 1


def _calls_a_graph(code: CodeType) -> bool:
    """Dynamo rewrites a function so that it calls what the back end returned, under such a name."""
    return any(name.startswith("__compiled_fn") for name in code.co_names)


def _code_of(function: str) -> CodeType | None:
    """None if its module was never imported, and so did not run."""
    if function.partition(":")[0] not in sys.modules:
        return None
    with private_names():
        code: CodeType = pkgutil.resolve_name(function).__code__
    return code


@contextlib.contextmanager
def _paused_while_compiling(profile: cProfile.Profile) -> Iterator[None]:
    """A compiler that is profiled takes twice as long."""
    with private_names():
        callbacks = importlib.import_module("torch._dynamo.callback").callback_handler
        pause = callbacks.register_start_callback(lambda *_: profile.disable())
        resume = callbacks.register_end_callback(lambda *_: profile.enable())
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):  # torch.compiler.reset() has removed them
            callbacks.remove_start_callback(pause)
            callbacks.remove_end_callback(resume)


@contextlib.contextmanager
def _noting_declined_graphs(fallbacks: list[str]) -> Iterator[None]:
    """Dynamo silently runs a graph's code eagerly if the back end raises SkipFrame or an error of fake tensors."""
    with private_names():
        dynamo = importlib.import_module("torch._dynamo.utils")
        earlier_records = dynamo.get_compilation_metrics()
        earlier_errors = _backend_errors(dynamo.counters)
    yield
    with private_names():
        if _backend_errors(dynamo.counters) > earlier_errors:
            fallbacks.append("the back end raised an error, at which Dynamo broke the graph")
        for record in dynamo.get_compilation_metrics():
            if any(record is each for each in earlier_records):
                continue
            # The record of a skipped frame has the back end's time, and neither a graph nor a failure.
            if record.backend_compile_time_s and record.graph_op_count is None and not record.fail_type:
                fallbacks.append(f"the back end declined a graph of {record.co_name}")


def _backend_errors(counters: Mapping[str, Mapping[str, int]]) -> int:
    reasons = [*counters.get("unimplemented", {}).items(), *counters.get("graph_break", {}).items()]
    return sum(count for reason, count in reasons if reason.startswith("Backend compiler exception"))


@contextlib.contextmanager
def _noting_logged_fallbacks(fallbacks: list[str]) -> Iterator[None]:
    logger = logging.getLogger("torch._dynamo.convert_frame")
    handler = _FallbackLog(fallbacks)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


class _FallbackLog(logging.Handler):
    """Dynamo says only in its log that it has given a frame up."""

    def __init__(self, fallbacks: list[str]) -> None:
        super().__init__(logging.WARNING)
        self.fallbacks = fallbacks

    def emit(self, record: logging.LogRecord) -> None:
        first_line = record.getMessage().strip().partition("\n")[0]
        if first_line.startswith(_GIVING_UP):
            self.fallbacks.append(first_line)
