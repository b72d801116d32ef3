"""Run a program's source on the framework, in this process."""

from __future__ import annotations

import linecache
import sys
import types
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hookmatrix_cell.adapters import Adapter
from hookmatrix_cell.programs.dialects import Dialect


@dataclass(kw_only=True)
class Execution:
    """What one run of a source showed."""

    checks: dict[str, Any] = field(default_factory=dict)
    """The value of each check that was reached, by its label, as nested lists."""
    exception: str | None = None
    message: str = ""
    signal: str | None = None
    """What ended the process."""
    hung: bool = False
    compiled_runs: int = 0
    wrong_device: str | None = None
    """Where a tensor lay that was not on the cell's device."""


def run_source(adapter: Adapter, dialect: Dialect, text: str, file: Path) -> Execution:
    """Run the source as a module of its own, within a session that the caller has opened on the adapter."""
    execution = Execution()
    try:
        run_into(execution, adapter, dialect, text, file)
    except Exception as error:
        execution.exception = type(error).__name__
        execution.message = str(error)
    return execution


def run_into(execution: Execution, adapter: Adapter, dialect: Dialect, text: str, file: Path) -> None:
    """As `run_source`, but an exception of the program's goes on to the caller."""

    def values_of(observed: Any) -> Any:
        if isinstance(observed, list):
            return [values_of(item) for item in observed]
        if observed is None:
            return None
        if not isinstance(observed, adapter.tensor_type):
            return f"some {type(observed).__name__}"
        device = adapter.device_of(observed)
        if device != adapter.device:
            execution.wrong_device = device
        return adapter.numpy(observed).tolist()

    def check(label: str, observed: Any) -> None:
        execution.checks[label] = values_of(observed)

    # Compilers read a function's source and pickle looks for its module, so both must really exist.
    if dialect.needs_source_file:
        file.write_text(text, encoding="utf-8")
    module = sys.modules[file.stem] = types.ModuleType(file.stem)
    vars(module).update(__file__=str(file), check=check)
    runs_before = adapter.compiled_runs
    try:
        with warnings.catch_warnings(), dialect.watch(adapter):
            warnings.simplefilter("ignore")
            exec(compile(text, str(file), "exec", dont_inherit=True), vars(module))
    finally:
        del sys.modules[file.stem]
        linecache.cache.pop(str(file), None)
        if dialect.needs_source_file:
            file.unlink()
        execution.compiled_runs = adapter.compiled_runs - runs_before
