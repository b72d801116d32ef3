"""Checks. One that goes wrong does not end the case, so an expectation for it cannot hide the next."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Mapping
from types import TracebackType
from typing import Any

import numpy as np

from hookmatrix_cell.adapters.base import Function, Module
from hookmatrix_cell.harness.state import State
from hookmatrix_cell.verdicts.departure import same
from hookmatrix_cell.verdicts.trial import Check


class Checking(State):
    def expect(self, label: str, observed: Any, expected: Any, *, exact: bool = False) -> None:
        """Check structure, shape, dtype, device and values. Expectations name the check by its label.

        A NumPy array in `expected` stands for a float32 tensor, and `{"float64": array}` for one of another dtype.
        """
        seen, wanted = self._describe(observed, {}), self._describe(expected, None)
        right = same(seen, wanted, exact=exact)
        if not exact:
            seen, wanted = _shortened(seen), _shortened(wanted)
        self._add(Check(label=label, expected=wanted, observed=seen, right=right))

    def expect_error(
        self, label: str, action: Callable[[], Any], error: type[Exception] = Exception, saying: str = ""
    ) -> None:
        """Check that the action raises. If it returns, the result is what was observed."""
        wanted = "an error" if error is Exception else error.__name__
        try:
            result = action()
        except error as raised:
            if saying not in str(raised):
                raise
            self._add(Check(label=label, expected=wanted, observed=wanted, right=True))
        else:
            seen = {"returned": _shortened(self._describe(result, {}))}
            self._add(Check(label=label, expected=wanted, observed=seen, right=False))

    def spy(self, **modules: Module) -> tuple[Function, list[Any]]:
        """A hook that only observes, and the list of its calls' arguments. These modules appear by name."""
        calls: list[Any] = []

        def hook(*args: Any) -> None:
            calls.append(self._describe(args, modules, mark_lists=True))

        return hook, calls

    def _add(self, check: Check) -> None:
        self.trial.add(check)
        if not check.right and self.scene is None:
            case = sys._getframe(2)
            self.scene = TracebackType(None, case, case.f_lasti, case.f_lineno)

    def _describe(self, value: Any, modules: Mapping[str, Any] | None, *, mark_lists: bool = False) -> Any:
        """JSON data that TOML can hold as well. `modules` is None for an expected value."""
        for name, module in (modules or {}).items():
            if value is module:
                return name
        if isinstance(value, self.adapter.tensor_type):
            if modules is None:
                self.trial.mistakes.append("an expected value came from the framework; compute it with NumPy")
            array = self.numpy(value)
            values = self._describe(array, modules)
            return values if array.dtype == np.float32 else {str(array.dtype): values}
        if isinstance(value, np.ndarray | np.generic):
            return self._describe(value.tolist(), modules)
        if isinstance(value, tuple | list):
            items = [self._describe(item, modules, mark_lists=mark_lists) for item in value]
            return {"list": items} if mark_lists and isinstance(value, list) else items
        if isinstance(value, Mapping):
            return {str(key): self._describe(item, modules, mark_lists=mark_lists) for key, item in value.items()}
        if value is None or (isinstance(value, float) and not math.isfinite(value)):
            return str(value)
        return value if isinstance(value, str | int | float) else f"some {type(value).__name__}"


def _shortened(data: Any) -> Any:
    """Seven digits: all that a float32 holds."""
    if isinstance(data, dict):
        return {key: _shortened(item) for key, item in data.items()}
    if isinstance(data, list):
        return [_shortened(item) for item in data]
    return float(f"{data:.7g}") + 0.0 if isinstance(data, float) else data
