"""From a case's function and its verdict to a script."""

from __future__ import annotations

import builtins
import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any
from unittest import mock

import numpy as np

from hookmatrix_cell.case_scripts import functions
from hookmatrix_cell.case_scripts.adapter import WritingAdapter
from hookmatrix_cell.case_scripts.draft import CannotWrite, Draft, Variable
from hookmatrix_cell.harness.hooking import Hooking
from hookmatrix_cell.harness.models import Models
from hookmatrix_cell.harness.running import Running
from hookmatrix_cell.programs.scripts import Symptom, framed
from hookmatrix_cell.programs.syntax import Syntax
from hookmatrix_cell.programs.writer import source_from
from hookmatrix_cell.verdicts.departure import ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE

# A case that uses only these cannot reach the framework, or end or stall the process.
_HARMLESS_PACKAGES = {
    *("hookmatrix_cell", "numpy", "pytest", "_pytest", "__future__", "builtins", "collections", "concurrent"),
    *("contextlib", "copy", "dataclasses", "functools", "gc", "itertools", "math", "operator", "pickle", "re"),
    *("types", "typing", "warnings", "weakref"),
}
_PLAIN = """\
def plain(value):
    if isinstance(value, (tuple, list)):
        return [plain(part) for part in value]
    return value.tolist() if hasattr(value, "tolist") else value"""


class _Written(BaseException):
    """Ends the case at the check that went wrong."""


class _WritingHarness(Models, Hooking, Running):
    def __init__(self, syntax: Syntax, symptom: Symptom, last_good_check: str | None) -> None:
        self.draft = Draft()
        super().__init__(WritingAdapter(syntax, self.draft), syntax.mode.name)
        self._symptom = symptom
        self._last_good_check = last_good_check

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
        if self._symptom.kind == "wrong":
            if label == self._symptom.label:
                self._compare(observed, 0 if exact else rtol, 0 if exact else atol)
                raise _Written
        elif self._last_good_check is None:
            # A framework that computes lazily fails only when it is asked for a value.
            self.draft.lines.append(f"print(plain({self._tensors(observed)}))")
            raise _Written
        elif label == self._last_good_check:
            self._last_good_check = None

    def expect_no_warning(self) -> None:
        if self._last_good_check == "warned":
            self._last_good_check = None

    def _compare(self, observed: Any, rtol: float, atol: float) -> None:
        self.draft.lines += [
            f"got = plain({self._tensors(observed)})",
            f"expected = {self._symptom.expected}",
            'print("got", got)',
            "same_shape = np.array(got, object).shape == np.shape(expected)",
            f"sys.exit(0 if same_shape and np.allclose(np.array(got, float), expected, {rtol}, {atol}) else 1)",
        ]

    def _tensors(self, observed: Any) -> str:
        if isinstance(observed, tuple | list) and observed:
            return f"[{', '.join(map(self._tensors, observed))}]"
        if not isinstance(observed, Variable):
            raise CannotWrite("a value that the case worked out itself")
        return self.draft.text(observed)


def script_of_case(
    function: Callable[..., Any],
    parameters: Mapping[str, Any],
    syntax: Syntax,
    symptom: Symptom,
    *,
    last_good_check: str | None,
    versions: str,
) -> str | None:
    """None if the case does more than a script can say. `last_good_check` is the one before an error or a crash."""
    if syntax.mode.reuses_outputs or not _is_harmless(function):
        return None
    if symptom.kind == "wrong" and not _differ_in_numbers(symptom.expected, symptom.observed):
        return None
    fw = _WritingHarness(syntax, symptom, last_good_check)
    try:
        with contextlib.suppress(_Written), _without_imports_in(function), fw.session():
            function(fw=fw, **parameters)
            if symptom.kind == "wrong":
                return None  # the check was not made by `expect`
        own_functions = functions.definitions(fw.draft, with_annotations=bool(syntax.annotation_imports))
    except KeyboardInterrupt:
        raise
    except BaseException:  # also pytest's own, since a skip in this call must not change the verdict
        return None

    steps = fw.draft.used_lines("\n".join(line for lines in own_functions for line in lines))
    definitions = [*fw.draft.classes.values(), *own_functions, _PLAIN.splitlines()]
    source = source_from(syntax, definitions, steps, imports=["import numpy as np", *syntax.annotation_imports])
    return framed(source, steps, symptom, syntax, versions=versions)


def _is_harmless(function: Callable[..., Any]) -> bool:
    """Whether its file uses only harmless packages. Any other step would really run, and be missing from the script."""
    home = inspect.unwrap(function).__globals__
    for name, value in home.items():
        if name.startswith("__"):
            continue
        module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
        if module and module != home["__name__"] and module.partition(".")[0] not in _HARMLESS_PACKAGES:
            return False
    return True


@contextlib.contextmanager
def _without_imports_in(function: Callable[..., Any]) -> Iterator[None]:
    """The same for an `import` within a function of the case's file."""
    home = inspect.unwrap(function).__globals__
    real_import = builtins.__import__

    def refusing(name: str, caller: Any = None, *args: Any, **keywords: Any) -> ModuleType:
        if caller is home:
            raise CannotWrite(f"import {name}")
        return real_import(name, caller, *args, **keywords)

    with mock.patch("builtins.__import__", refusing):
        yield


def _differ_in_numbers(expected: Any, observed: Any) -> bool:
    """A script compares one array of numbers. A tensor of another dtype than float32 is recorded as a dict."""
    try:
        is_finite = bool(np.isfinite(np.array(expected, float)).all())
    except (TypeError, ValueError):
        return False
    return is_finite and not _holds_a_dict(observed)


def _holds_a_dict(data: Any) -> bool:
    if isinstance(data, list):
        return any(map(_holds_a_dict, data))
    return isinstance(data, dict)
