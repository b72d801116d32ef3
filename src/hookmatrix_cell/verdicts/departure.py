"""How one run of a case departed from it."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

# Wide enough for another device's float32 rounding, narrow enough to show a pass through float16 or TF32.
RELATIVE_TOLERANCE = 1e-5
ABSOLUTE_TOLERANCE = 1e-6

_LOG_PREFIX = re.compile(r"^\[WARNING\] .*?:\d+\] (\S+\] )?")


def same(left: Any, right: Any, rtol: float = RELATIVE_TOLERANCE, atol: float = ABSOLUTE_TOLERANCE) -> bool:
    """Whether two pieces of JSON data have the same structure and, within the tolerance, the same values."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(left[key], right[key], rtol, atol) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(same(a, b, rtol, atol) for a, b in zip(left, right, strict=True))
    if isinstance(left, bool) or isinstance(right, bool):
        return left is right
    if isinstance(left, int) and isinstance(right, int):
        return left == right
    if isinstance(left, int | float) and isinstance(right, int | float):
        return math.isclose(left, right, rel_tol=rtol, abs_tol=atol)
    return bool(left == right)


def pattern_for(text: str) -> str:
    """A regular expression for the first line of a message that leaves out what changes from run to run."""
    lines = [line.strip() for line in text.splitlines() if re.search(r"\w", line)]
    if not lines:
        return r"\A\W*\Z"
    # A compiler that wraps an error opens with a heading and a traceback, and then quotes it.
    quoted = [line for line in lines if re.match(r"\w+Error: ", line)] if lines[0].endswith(":") else []
    line = _LOG_PREFIX.sub("", quoted[-1] if quoted else lines[0])
    pieces = re.split(r"(0x[0-9a-fA-F]+|\d{3,}|(?<![\w.])/[\w./+-]+)", line[:160])
    pattern = "".join(_placeholder(piece) if index % 2 else _escaped(piece) for index, piece in enumerate(pieces))
    return pattern if len(line) > 8 else rf"(?m)^\s*{pattern}\s*$"


def _placeholder(piece: str) -> str:
    if piece.startswith("/"):
        return r"/\S+"
    if piece.startswith("0x"):
        return r"0x\w+"
    return r"\d{3,}"


def _escaped(text: str) -> str:
    """Unlike `re.escape`, this leaves spaces readable."""
    return re.sub(r"([.^$*+?{}\[\]\\|()])", r"\\\1", text)


@dataclass(frozen=True, kw_only=True)
class Departure:
    """What was seen. `observed` has the value of every check that went wrong, by its label."""

    kind: str
    observed: Mapping[str, Any] = field(default_factory=dict)
    warning: str | None = None
    exception: str | None = None
    message: str | None = None
    after: str | None = None
    """The last check made before the exception or the crash."""
    signal: str | None = None
    missing: str | None = None

    def observation(self) -> dict[str, Any]:
        """The fields of an expectation that accepts this departure."""
        fields = {
            "kind": self.kind,
            "missing": self.missing,
            "signal": self.signal,
            "exception": self.exception,
            "message": None if self.message is None else pattern_for(self.message),
            "after": self.after,
            "warning": None if self.warning is None else pattern_for(self.warning),
            "observed": dict(self.observed) or None,
        }
        return {key: value for key, value in fields.items() if value is not None}
