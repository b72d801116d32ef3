"""Checks. One that goes wrong does not end the case, so an expectation for it cannot hide the next."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Mapping
from types import TracebackType
from typing import Any

import numpy as np

from hookmatrix_cell.frameworks.base.adapter import Adapter, Function, Module, Tensor
from hookmatrix_cell.frameworks.base.blame import is_adapters_own
from hookmatrix_cell.harness.describing import Describer, agree, for_the_record, opaque_parts
from hookmatrix_cell.harness.mismatches import Tolerance, describe_mismatch
from hookmatrix_cell.harness.state import State
from hookmatrix_cell.verdicts.departure import ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE
from hookmatrix_cell.verdicts.trial import Check

# Any warning may quote a file of this package or of the suite.
_PATH = re.compile(r"\S*(/|hookmatrix)\S*")
_MOST_VALUES_SHOWN = 16
# Paddle turns an error within its backward pass into an OSError.
_REFUSALS = (TypeError, ValueError, RuntimeError, AssertionError, OSError)


class Checking(State):
    def __init__(self, adapter: Adapter, mode: str) -> None:
        super().__init__(adapter, mode)
        self._spies: list[tuple[list[Any], Describer]] = []

    def expect(
        self,
        label: str,
        observed: Any,
        expected: Any,
        *,
        exact: bool = False,
        rtol: float = RELATIVE_TOLERANCE,
        atol: float = ABSOLUTE_TOLERANCE,
    ) -> None:
        """Check structure, shape, dtype, device and values. Expectations name the check by its label.

        A NumPy array in `expected` stands for a float32 tensor, and `{"float64": array}` for one of another dtype.
        """
        seen = self._describe_observed(observed)
        wanted = self._describer(self._refuse_tensor, {}).describe(expected)
        for part in opaque_parts(wanted):
            self.trial.mistakes.append(
                f'"{label}" expects {part}, which cannot be compared; '
                "give numbers, strings, None, NumPy arrays, or lists and dicts of them"
            )
        if exact:
            rtol = atol = 0
        right = agree(seen, wanted, rtol, atol)
        summary = None if right else _summary(seen, wanted, Tolerance(relative=rtol, absolute=atol))
        seen, wanted = for_the_record(seen, exact=exact), for_the_record(wanted, exact=exact)
        self._add(label, seen, wanted, right=right, summary=summary)

    def expect_error(
        self, label: str, action: Callable[[], Any], error: type[Exception] = Exception, saying: str = ""
    ) -> None:
        """Check that the action raises. If it returns, the result is what was observed."""
        wanted = "an error" if error is Exception else error.__name__
        returned = self._result_unless_raised(action, error, re.compile(re.escape(saying)))
        self._add(label, returned or wanted, wanted, right=returned is None)

    def expect_refusal(self, label: str, action: Callable[[], Any], about: str) -> None:
        """Check that the framework refuses the action, in words that match the regular expression `about`.

        Any other error goes on to the caller: an accident is no refusal.
        """
        returned = self._result_unless_raised(action, _REFUSALS, re.compile(about, re.IGNORECASE))
        self._add(label, returned or "an error", "an error", right=returned is None)

    def expect_no_warning(self) -> None:
        """Check that no warning so far has mentioned hooks. The label is "warned"."""
        texts = [*self._warnings_so_far(), *self.trial.warnings]
        warned = any("hook" in _PATH.sub("", text).lower() for text in texts)
        self._add("warned", warned, False, right=not warned)

    def spy(self, **modules: Module) -> tuple[Function, list[Any]]:
        """A hook that only observes, and the list of its calls' arguments. These modules appear by name."""
        calls: list[Any] = []
        describer = self._describer(self.numpy, modules, mark_lists=True)

        adapter = self.adapter

        def is_named(value: Any) -> bool:
            return any(value is named for named in modules.values())

        def hook(*args: Any) -> None:
            if adapter.is_tracing():
                # Reading a value would break the graph, so `expect` describes the copies later.
                calls.append(tuple(arg if is_named(arg) else adapter.copied(arg) for arg in args))
            else:
                calls.append(describer.describe(args))

        self._spies.append((calls, describer))
        return hook, calls

    def _add(self, label: str, observed: Any, expected: Any, *, right: bool, summary: str | None = None) -> None:
        self.trial.add(Check(label=label, expected=expected, observed=observed, right=right, summary=summary))
        if not right and self.scene is None:
            case = sys._getframe()
            while case.f_back and case.f_globals["__name__"].startswith(f"{__package__}."):
                case = case.f_back
            self.scene = TracebackType(None, case, case.f_lasti, case.f_lineno)

    def _result_unless_raised(
        self, action: Callable[[], Any], errors: type[Exception] | tuple[type[Exception], ...], words: re.Pattern[str]
    ) -> dict[str, Any] | None:
        """None if the action raises such an error in such words. Any other error goes on to the caller."""
        try:
            result = action()
        except errors as raised:
            self.adapter.note_error()
            if not words.search(str(raised)) or is_adapters_own(raised, type(self.adapter)):
                raise
            return None
        return {"returned": for_the_record(self._describe_observed(result))}

    def _describe_observed(self, value: Any) -> Any:
        for calls, describer in self._spies:
            if value is calls:
                return [describer.describe(call) if isinstance(call, tuple) else call for call in calls]
        return self._describer(self.numpy, {}).describe(value)

    def _describer(self, read_tensor: Function, names: Mapping[str, Any], *, mark_lists: bool = False) -> Describer:
        tensor_type = self.adapter.tensor_type
        return Describer(tensor_type=tensor_type, read_tensor=read_tensor, names=names, mark_lists=mark_lists)

    def _refuse_tensor(self, tensor: Tensor) -> Any:
        self.trial.mistakes.append("an expected value came from the framework; compute it with NumPy")
        return self.numpy(tensor)


def _summary(seen: Any, wanted: Any, tolerance: Tolerance) -> str | None:
    """None unless both descriptions are arrays of numbers, and too long to show."""
    # A tensor that is not float32 is described as {dtype: values}.
    if isinstance(seen, dict) and isinstance(wanted, dict) and len(seen) == 1 and seen.keys() == wanted.keys():
        (seen,), (wanted,) = seen.values(), wanted.values()
    try:
        observed, expected = np.array(seen, dtype=float), np.array(wanted, dtype=float)
    except (TypeError, ValueError):
        return None
    if expected.size <= _MOST_VALUES_SHOWN:
        return None
    return describe_mismatch({"value": observed}, {"value": expected}, tolerance)
