"""A mismatch between many values, in one line."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

_SMALLEST_MASK = 1e3


@dataclass(frozen=True, kw_only=True)
class Tolerance:
    relative: float
    absolute: float
    allows_cancellation: bool = False
    """Whether a small value may be as far off as a typical one of its array: it may be a sum of such values."""


def describe_mismatch(observed: Mapping[str, Any], expected: Mapping[str, Any], tolerance: Tolerance) -> str | None:
    """How many values differ, the largest difference and where it is. None if these arrays, by name, agree."""
    if observed.keys() != expected.keys():
        name = min(observed.keys() ^ expected.keys())
        return (
            f"{len(observed)} parts in place of {len(expected)}; {name} is {'new' if name in observed else 'missing'}"
        )

    count = 0
    largest = (-1.0, "")
    for name, wanted in expected.items():
        seen = observed[name]
        if seen.dtype.kind == "U" and wanted.dtype.kind != "U":
            return f"{name} is {seen}, not {wanted.dtype} of shape {wanted.shape}"
        if (seen.shape, seen.dtype.kind) != (wanted.shape, wanted.dtype.kind) or _other_precision(seen, wanted):
            return f"{name} is {seen.dtype} of shape {seen.shape}, not {wanted.dtype} of shape {wanted.shape}"
        gaps = _gaps(seen, wanted, tolerance)
        count += int(np.count_nonzero(gaps))
        if gaps.any() and gaps.max() > largest[0]:
            index = np.unravel_index(gaps.argmax(), gaps.shape)
            place = f"{name}{[int(number) for number in index] or ''}"
            largest = (gaps.max(), f"{place}: expected {_short(wanted[index])}, observed {_short(seen[index])}")
    if not count:
        return None
    total = sum(array.size for array in expected.values())
    return f"{count} of {total} values differ; the largest difference is {largest[0]:.3g}, at {largest[1]}"


def _other_precision(seen: Any, wanted: Any) -> bool:
    return bool(wanted.dtype.kind == "f" and seen.dtype != wanted.dtype)


def _gaps(seen: Any, wanted: Any, tolerance: Tolerance) -> Any:
    """The size of each difference that is beyond the tolerance, and 0 elsewhere. Whole numbers must be equal."""
    if wanted.dtype.kind not in "fiu":
        return np.asarray(seen != wanted, dtype=float)
    agree = seen == wanted
    if wanted.dtype.kind == "f":
        absolute = tolerance.absolute
        if tolerance.allows_cancellation:
            absolute = max(absolute, tolerance.relative * _typical_size(wanted))
        agree = np.isclose(seen, wanted, rtol=tolerance.relative, atol=absolute, equal_nan=True)
    with np.errstate(invalid="ignore"):
        sizes = np.abs(seen.astype(float) - wanted.astype(float))
    # A NaN on one side, or whole numbers too large for a float to tell apart.
    sizes = np.where(sizes > 0, sizes, np.inf)
    return np.where(agree, 0.0, sizes)


def _typical_size(array: Any) -> float:
    sizes = np.abs(array.astype(float))
    # Zeros pad a value, and huge numbers mask it.
    sizes = sizes[(sizes > 0) & (sizes < _SMALLEST_MASK)]
    return float(np.sqrt(np.mean(sizes**2))) if sizes.size else 0.0


def _short(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, np.floating) else str(value)
