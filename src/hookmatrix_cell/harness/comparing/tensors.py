"""Tensors for a run: its inputs, its default loss, and the values that it gives."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from hookmatrix_cell.frameworks.base.adapter import Function, Tensor
from hookmatrix_cell.harness.comparing.values import (
    AS_BFLOAT16,
    PLAIN_VALUES,
    Arrays,
    Mistake,
    Path,
    leaves_in,
    path_text,
)
from hookmatrix_cell.harness.state import State

Terms = list[tuple[Path, Tensor]]
"""The default loss: each tensor of the output that counts, and what it is multiplied by."""


def default_loss(fw: State, terms: Terms, *, is_known: bool) -> Function:
    """An eager run finds the terms. The other run is given them, since a compiler may have to read its loss."""

    def weighted_sum(output: Any) -> Any:
        total = None
        for path, factors in terms:
            value = output
            for key, is_attribute in path:
                value = getattr(value, key) if is_attribute else value[key]
            term = (value * factors).sum()
            total = term if total is None else total + term
        return total

    def finding_terms(output: Any) -> Any:
        for path, value in leaves_in(output, fw.adapter):
            if is_float(fw, value) and fw.adapter.tracks_gradient(value):
                # With factors of one, the gradient of a softmax or a normalisation would be zero.
                shape = tuple(value.shape)
                factors = np.cos(np.arange(int(np.prod(shape))) + len(terms)).reshape(shape)
                terms.append((path, fw.tensor(np.array(factors, "float32"))))
        if not terms:
            return fw.variable([0])
        return weighted_sum(output)

    return weighted_sum if is_known else finding_terms


def is_float(fw: State, value: Any) -> bool:
    return isinstance(value, fw.adapter.tensor_type) and "float" in fw.dtype_of(value)


def copied(fw: State, whole: Any, *, differentiated: bool = False) -> Any:
    """With a new tensor for each array and tensor. A computed tensor may refuse to be deep-copied."""
    if isinstance(whole, (np.ndarray, fw.adapter.tensor_type)):
        return _tensor_like(fw, whole, differentiated=differentiated)
    tensors = {
        id(value): _tensor_like(fw, value, differentiated=False)
        for _, value in leaves_in(whole, fw.adapter)
        if isinstance(value, (np.ndarray, fw.adapter.tensor_type))
    }
    return copy.deepcopy(whole, tensors)


def _tensor_like(fw: State, value: Any, *, differentiated: bool) -> Tensor:
    if isinstance(value, np.ndarray):
        array = value
    elif fw.dtype_of(value) == "bfloat16":
        tensor = fw.adapter.as_bfloat16(fw.tensor(np.array(fw.adapter.numpy(fw.adapter.as_float32(value)))))
        if differentiated:
            fw.adapter.set_trainable(tensor, True)
        return tensor
    else:
        array = np.array(fw.adapter.numpy(value))
    if differentiated and array.dtype.kind == "f":
        return fw.variable(array)
    return fw.tensor(array)


def arrays_in(fw: State, whole: Any, name: str, *, read: Function | None = None, strict: bool = False) -> Arrays:
    """What is neither a tensor nor a plain value is compared by its type. With `strict`, it is a mistake."""
    read = read or fw.numpy
    arrays = {}
    for keys, value in leaves_in(whole, fw.adapter):
        path = name + path_text(keys)
        if isinstance(value, fw.adapter.tensor_type) and fw.adapter.has_values(value):
            if fw.dtype_of(value) == "bfloat16":
                path += AS_BFLOAT16
                value = fw.adapter.as_float32(value)
            arrays[path] = np.array(read(value))
        elif isinstance(value, PLAIN_VALUES):
            arrays[path] = np.array(value)
        elif isinstance(value, set | frozenset):
            arrays[path] = np.array(sorted(map(repr, value)), str)
        elif value is not None and strict:
            raise Mistake(
                f"{path} is a {type(value).__name__}, which cannot be compared; "
                "give tensors, numbers, strings, or lists and dicts of them"
            )
        elif value is not None:
            arrays[path] = np.array(f"some {type(value).__name__}")
    return arrays
