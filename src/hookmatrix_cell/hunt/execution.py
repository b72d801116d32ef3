"""Run a program's source on the framework, in this process."""

from __future__ import annotations

import linecache
import sys
import types
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hookmatrix_cell.frameworks.base.adapter import Adapter
from hookmatrix_cell.programs.syntax import Syntax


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
    compiled: bool = False
    """Whether the framework compiled a graph, or loaded one from a file."""
    wrong_device: str | None = None
    """Where a tensor lay that was not on the cell's device."""

    @property
    def was_cut_short(self) -> bool:
        return bool(self.exception or self.signal or self.hung)


def run_source(adapter: Adapter, syntax: Syntax, text: str, file: Path) -> Execution:
    """Run the source as a module of its own. The adapter serves only to read tensors."""
    execution = Execution()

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
    file.write_text(text, encoding="utf-8")
    module = sys.modules[file.stem] = types.ModuleType(file.stem)
    vars(module).update(__file__=str(file), check=check)
    graphs_before = syntax.count_graphs(adapter.package, [])
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            exec(compile(text, str(file), "exec", dont_inherit=True), vars(module))
    except Exception as error:
        execution.exception = type(error).__name__
        execution.message = str(error)
    execution.compiled = syntax.count_graphs(adapter.package, list(vars(module).values())) > graphs_before
    del sys.modules[file.stem]
    linecache.cache.pop(str(file), None)
    file.unlink()
    return execution
