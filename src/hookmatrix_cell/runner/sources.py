"""A test's source with its inputs, for `hookmatrix explain` and the report."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

import pytest

from hookmatrix_cell.protocol.quoting import is_array, is_top_level, literal, source_of


def sources_of(item: pytest.Item) -> list[str]:
    """One text for the function, and one for each parameter of a hook case. Many cases share each text."""
    if not isinstance(item, pytest.Function):
        return []
    function = inspect.unwrap(item.function)
    if not isinstance(function, FunctionType):
        return []
    texts = [_with_inputs(function)]
    if hasattr(item, "hookmatrix_identity") and hasattr(item, "callspec"):
        texts += [_parameter(name, value) for name, value in item.callspec.params.items() if name != "fw"]
    return [text for text in texts if text]


@functools.cache
def _with_inputs(function: FunctionType) -> str:
    """The function, after the arrays and the functions of its own file that it names."""
    arrays, helpers = [], []
    for name in dict.fromkeys(_names_in(function.__code__)):
        value = function.__globals__.get(name)
        if is_array(value):
            arrays.append(f"{name} = {literal(value, _type_name)}")
        elif isinstance(value, FunctionType) and value.__module__ == function.__module__ and value is not function:
            helpers.append(source_of(value.__code__))
    return "\n\n".join(filter(None, ["\n".join(arrays), *helpers, source_of(function.__code__)]))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _parameter(name: str, value: Any) -> str:
    """The parameter's value, after the definitions of the functions that it holds."""
    definitions: list[str] = []

    def show(part: Any) -> str:
        if not isinstance(part, FunctionType):
            return _type_name(part)
        if is_top_level(part):
            definitions.append(_with_inputs(part))
            return part.__name__
        return _lambda(part.__code__) or f"<{part.__name__}>"

    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        lines = [f"{type(value).__name__}("]
        for field in dataclasses.fields(value):
            part = getattr(value, field.name, None)
            if part is not field.default and field.name != "marks":
                lines.append(f"    {field.name}={literal(part, show)},")
        text = "\n".join([*lines, ")"])
    else:
        text = literal(value, show)
    return "\n\n".join([*filter(None, dict.fromkeys(definitions)), f"{name} = {text}"])


def _lambda(code: CodeType) -> str | None:
    """A lambda that has a line to itself. Python cannot say which of several on a line this one is."""
    text = source_of(code)
    if code.co_name != "<lambda>" or text.count("lambda") != 1 or "\n" in text:
        return None
    before, _, after = text.partition("lambda")
    return None if "(" in before or "[" in before else f"lambda{after.rstrip(',')}"


def _type_name(value: Any) -> str:
    return f"<{type(value).__name__}>"
