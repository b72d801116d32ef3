"""Features that cases lean on. A hook is blamed only if the feature works without it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Feature:
    name: str
    summary: str
    control: Callable[[Any], object]
    """Takes `fw`, uses the feature with no hook, and checks the result as a case does."""
    in_each_mode: bool = False
    """Whether the control runs in the mode of the case. Otherwise it runs in eager mode."""
    on_ranks: bool = False
    """Whether the control runs on two ranks."""


def control(function: Callable[[Any], object], *, in_each_mode: bool = False, on_ranks: bool = False) -> Feature:
    """Make a feature of a function that checks it with no hook. The feature takes the function's name."""
    summary = " ".join((inspect.getdoc(function) or "").split())
    return Feature(
        name=function.__name__, summary=summary, control=function, in_each_mode=in_each_mode, on_ranks=on_ranks
    )


def control_in_each_mode(function: Callable[[Any], object]) -> Feature:
    return control(function, in_each_mode=True)


def control_on_ranks(function: Callable[[Any], object]) -> Feature:
    return control(function, on_ranks=True)
