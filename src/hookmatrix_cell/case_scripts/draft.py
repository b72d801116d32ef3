"""The lines of a script while it is being written, and the stand-ins for its variables."""

from __future__ import annotations

import re
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any, NoReturn

import numpy as np

_ASSIGNMENT = re.compile(r"(\w+) = (.*)")


class CannotWrite(BaseException):
    """The case does something that a script cannot say. Not an Exception, so that the case cannot swallow it."""


class Draft:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.classes: dict[str, Sequence[str]] = {}
        self.functions: dict[FunctionType, str] = {}
        """The name in the script of each function that it uses."""
        self._counts: Counter[str] = Counter()
        self._optional: set[str] = set()
        self._thread = threading.get_ident()

    def new_name(self, stem: str) -> str:
        self._counts[stem] += 1
        return f"{stem}{self._counts[stem]}"

    def assign(self, stem: str, expression: str, *, has_effect: bool = False) -> Variable:
        """A line without an effect is dropped if nothing reads its variable."""
        if threading.get_ident() != self._thread:
            raise CannotWrite("a step in another thread")
        name = self.new_name(stem)
        self.lines.append(f"{name} = {expression}")
        if not has_effect:
            self._optional.add(name)
        return Variable(self, name)

    def text(self, value: Any) -> str:
        """The value as an expression."""
        if isinstance(value, Variable):
            return value._name
        if value is None or type(value) in (bool, int, float, str):
            return repr(value)
        if type(value) is tuple:
            return f"({''.join(f'{self.text(item)}, ' for item in value)})"
        if isinstance(value, FunctionType):
            return self._function_name(value)
        raise CannotWrite(f"a {type(value).__name__}")

    def arguments(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> str:
        texts = [self.text(value) for value in args]
        texts += [f"{name}={self.text(value)}" for name, value in keywords.items()]
        return ", ".join(texts)

    def used_lines(self, other_text: str) -> list[str]:
        """The lines, without the variables that neither a later line nor `other_text` reads."""
        read = set(re.findall(r"\w+", other_text))
        kept = []
        for line in reversed(self.lines):
            assignment = _ASSIGNMENT.fullmatch(line)
            if assignment and assignment[1] not in read:
                if assignment[1] in self._optional:
                    continue
                line = assignment[2]
            kept.append(line)
            read.update(re.findall(r"\w+", line))
        return kept[::-1]

    def _function_name(self, function: FunctionType) -> str:
        if function not in self.functions:
            name = function.__name__
            if not name.isidentifier() or name in self.functions.values():
                name = self.new_name("function")
            self.functions[function] = name
        return self.functions[function]


class Variable:
    """A module, a tensor or a handle. It has a weight and methods, and no value that the case could look at."""

    __slots__ = ("_draft", "_name")

    def __init__(self, draft: Draft, name: str) -> None:
        self._draft = draft
        self._name = name

    def __getattr__(self, name: str) -> Any:
        if name == "weight":
            return Variable(self._draft, f"{self._name}.weight")
        if name.startswith("_"):
            raise CannotWrite(name)
        return _Method(self._draft, f"{self._name}.{name}")

    def __call__(self, *args: Any, **keywords: Any) -> Variable:
        call = f"{self._name}({self._draft.arguments(args, keywords)})"
        return self._draft.assign("output", call, has_effect=True)

    def __bool__(self) -> NoReturn:
        raise CannotWrite(f"the value of {self._name}")

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise CannotWrite(f"a copy of {self._name}")


class _Method:
    """Any other attribute. It can only be called: a value could change between being read and being used."""

    __slots__ = ("_draft", "_name")

    def __init__(self, draft: Draft, name: str) -> None:
        self._draft = draft
        self._name = name

    def __call__(self, *args: Any, **keywords: Any) -> Variable:
        return Variable(self._draft, self._name)(*args, **keywords)

    def __bool__(self) -> NoReturn:
        raise CannotWrite(f"the value of {self._name}")


def values_of(array: Any) -> Any:
    """A float32 array as nested lists, with the fewest digits that give the same numbers."""
    if array.dtype != np.float32 or not np.isfinite(array).all():
        raise CannotWrite(f"an array of {array.dtype}")
    return array.astype(str).astype(float).tolist()
