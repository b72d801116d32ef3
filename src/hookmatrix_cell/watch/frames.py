"""Reading frames and callables, without running any of the program's code."""

from __future__ import annotations

import dis
import functools
import inspect
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any


def stack(frame: FrameType | None) -> Iterator[FrameType]:
    """The frame and its callers, from the inside out."""
    while frame is not None:
        yield frame
        frame = frame.f_back


def arguments(frame: FrameType) -> list[Any]:
    """The values of the positional parameters, with *args spread.

    Before Python 3.13 this makes the frame keep its present values until it ends, so do not use it on just any frame.
    """
    code = frame.f_code
    variables = frame.f_locals
    values = [variables.get(name) for name in code.co_varnames[: code.co_argcount]]
    if code.co_flags & inspect.CO_VARARGS:
        rest = variables.get(code.co_varnames[code.co_argcount + code.co_kwonlyargcount])
        if type(rest) is tuple:
            values += rest
    return values


def first_argument(frame: FrameType) -> Any:
    code = frame.f_code
    if code.co_argcount:
        return frame.f_locals.get(code.co_varnames[0])
    return next(iter(arguments(frame)), None)


def function_of(callable_: Any) -> FunctionType | None:
    """The Python function that starts when this is called. There is none for a built-in one."""
    while type(callable_) is not FunctionType:
        kind = type(callable_)
        if kind is MethodType or kind is staticmethod:
            callable_ = callable_.__func__
        elif type(inspect.getattr_static(kind, "__call__", None)) is FunctionType:
            callable_ = inspect.getattr_static(kind, "__call__")
        elif issubclass(kind, functools.partial):
            callable_ = callable_.func
        else:
            return None
    return callable_


def undecorated(callable_: Any) -> FunctionType | None:
    """Like `function_of`, but inside any decorators, whose code many functions share."""
    function = function_of(callable_)
    seen = []
    while function and function not in seen:
        seen.append(function)
        function = function_of(vars(function).get("__wrapped__")) or function
    return function


def has_closure_of(frame: FrameType, function: FunctionType) -> bool:
    """Tells apart the functions that share the frame's code, as far as their closures differ."""
    variables = frame.f_locals
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return all(variables[name] is cell.cell_contents for name, cell in cells if name in variables)


@functools.lru_cache(maxsize=1024)
def may_have_effects(code: CodeType) -> bool:
    """False for code that only computes its result with operators."""
    for instruction in dis.get_instructions(code):
        is_store = instruction.opname.startswith("STORE_") and not instruction.opname.startswith("STORE_FAST")
        if is_store or instruction.opname.startswith("CALL"):
            return True
    return False
