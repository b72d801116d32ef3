"""Whether a user's hooks do on their own model, in the case's mode, what they do in eager mode."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, MutableMapping, MutableSequence, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hookmatrix_cell.frameworks.base.adapter import Function, Module, Tensor
from hookmatrix_cell.harness.checking import Checking
from hookmatrix_cell.harness.mismatches import Tolerance, describe_mismatch
from hookmatrix_cell.harness.running import Running
from hookmatrix_cell.protocol.modes import EAGER

Arrays = dict[str, Any]
"""The arrays within a value, by their paths."""
Results = dict[str, Arrays]
"""What one step gave, by the label of its check."""

_SAME = "as in eager mode"
_OUTPUT = "output"
_GRADIENTS = "gradients"
_RECORDED = "recorded by the hooks"
_AS_BFLOAT16 = " (bfloat16)"
_USUAL = Tolerance(relative=1e-4, absolute=1e-5)
_HALF_PRECISION = Tolerance(relative=2e-2, absolute=1e-2)


@dataclass(frozen=True, kw_only=True)
class _Steps:
    """A model is run twice. A hook that runs only while a compiler traces the model is silent in the second step."""

    first: Results
    second: Results
    empty_record: Arrays
    """What `add_hooks` returned, before any hook ran. Each step starts from that."""

    def mismatches(self, expected: _Steps, tolerance: Tolerance) -> dict[str, str | None]:
        found = {}
        for label in expected.first:
            first = describe_mismatch(self.first.get(label, {}), expected.first[label], tolerance)
            second = describe_mismatch(self.second.get(label, {}), expected.second.get(label, {}), tolerance)
            found[label] = first or (second and f"in the second step, {second}")
        return found


class Comparing(Running, Checking):
    def expect_same_as_eager(
        self,
        build: Callable[[], Module],
        add_hooks: Callable[[Module], Any],
        *inputs: Any,
        rtol: float | None = None,
        atol: float | None = None,
        gradients: bool = True,
    ) -> None:
        """Check a hooked model's output and gradients, and the list or dict that `add_hooks` returns, if any.

        `build` must give a new model with the same weights each time.
        """
        gradients = gradients and not self.runs_saved_model  # a loaded model has weights of its own

        def run(*, hooked: bool, eager: bool) -> _Steps:
            net = build()
            record = add_hooks(net) if hooked else None
            return self._two_steps(net, record, inputs, eager=eager, gradients=gradients)

        try:
            plain = run(hooked=False, eager=True)
            wanted = run(hooked=True, eager=True)
        except Exception as error:
            self.trial.mistakes.append(
                f"the eager run, which is the reference, raised {type(error).__name__}: {error}; "
                "mend the model or its hooks first"
            )
            raise
        tolerance = _tolerance_for(wanted.first, rtol, atol)
        if problem := _why_nothing_is_compared(wanted, plain, tolerance, is_compiled=self.mode != EAGER):
            self.trial.mistakes.append(problem)
            return

        def check_without_hooks() -> None:
            try:
                cause = "; ".join(filter(None, run(hooked=False, eager=False).mismatches(plain, tolerance).values()))
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
            if cause:
                self.trial.mistakes.append(
                    f"in {self.mode} mode the model goes wrong without any hook, so the case says nothing about hooks "
                    f"({cause}); check that `build` sets a seed, or raise rtol and atol"
                )

        try:
            mismatches = run(hooked=True, eager=False).mismatches(wanted, tolerance)
        except Exception:
            check_without_hooks()
            raise
        for label, mismatch in mismatches.items():
            self._add(label, mismatch or _SAME, _SAME, right=not mismatch, summary=mismatch)
        if any(mismatches.values()):
            check_without_hooks()

    def _two_steps(self, net: Module, record: Any, inputs: Sequence[Any], *, eager: bool, gradients: bool) -> _Steps:
        empty_record = dict(self._arrays_in(record, _RECORDED))
        contents = [(container, container.copy()) for container in _containers_in(record)]

        def step() -> Results:
            results = self._results_of(net, inputs, eager=eager, gradients=gradients)
            return results | {_RECORDED: dict(self._arrays_in(record, _RECORDED))}

        first = step()
        for container, content in contents:
            container.clear()
            if isinstance(container, MutableMapping):
                container.update(content)
            else:
                container.extend(content)
        return _Steps(first=first, second=step(), empty_record=empty_record)

    def _results_of(self, net: Module, inputs: Sequence[Any], *, eager: bool, gradients: bool) -> Results:
        args = [self._constant(x) for x in inputs]
        with self._running(net, args, eager=eager or self.compiles_only_backward) as call:
            output = call(*args)
            results = {_OUTPUT: dict(self._arrays_in(output, _OUTPUT))}
        floats = [(keys, x) for keys, x in _leaves_in(output) if self._is_float(x)]
        if gradients and floats:
            keys, tensor = next(((keys, x) for keys, x in floats if self.adapter.tracks_gradient(x)), floats[0])
            with self._running(net, args, eager=eager) as call:
                results[_GRADIENTS] = self._gradients_of(net, call, inputs, keys, tensor)
        elif self.compiles_only_backward:
            self.trial.ran_outside_mode = True
        return results

    @contextlib.contextmanager
    def _running(self, net: Module, args: Sequence[Any], *, eager: bool) -> Iterator[Function]:
        if eager:
            with self.adapter.uncompiled(self.mode):
                yield net
        else:
            with self._program(net, args) as call:
                yield call

    def _gradients_of(
        self, net: Module, call: Function, inputs: Sequence[Any], keys: Sequence[Any], like: Tensor
    ) -> Arrays:
        """Of the tensor that these keys lead to in the output."""
        # Under a seed of ones, the gradient of a softmax or a normalisation would be zero.
        values = self._values_of(like, self.numpy)
        seed = np.cos(np.arange(values.size)).reshape(values.shape).astype(values.dtype)
        for_inputs = all(isinstance(x, np.ndarray) and x.dtype.kind == "f" for x in inputs)
        args = [self._leaf(x) if for_inputs else self._constant(x) for x in inputs]

        def chosen_output(*args: Any) -> Tensor:
            value = call(*args)
            for key in keys:
                value = value[key]
            return value

        function = chosen_output if keys else call
        result = self.adapter.backward(function, args, self.tensor(seed), self.adapter.parameters(net), for_inputs)
        return dict([*self._arrays_in(result.inputs, "inputs"), *self._arrays_in(result.weights, "weights")])

    def _is_float(self, value: Any) -> bool:
        return isinstance(value, self.adapter.tensor_type) and "float" in self.dtype_of(value)

    def _values_of(self, tensor: Tensor, read: Function) -> Any:
        if self.dtype_of(tensor) == "bfloat16":
            tensor = self.adapter.as_float32(tensor)
        return np.array(read(tensor))

    def _arrays_in(self, whole: Any, name: str) -> Iterator[tuple[str, Any]]:
        # A user's hook may well keep its copies on the host.
        read = self.adapter.numpy if name == _RECORDED else self.numpy
        for keys, value in _leaves_in(whole):
            path = name + "".join(f"[{key!r}]" for key in keys)
            if isinstance(value, self.adapter.tensor_type):
                yield path + _AS_BFLOAT16 * (self.dtype_of(value) == "bfloat16"), self._values_of(value, read)
            elif isinstance(value, np.ndarray | np.generic | int | float | str):
                yield path, np.array(value)
            elif value is not None:
                self.trial.mistakes.append(
                    f"{path} is a {type(value).__name__}, which cannot be compared; "
                    "give tensors, numbers, strings, or lists and dicts of them"
                )


def _members_of(value: Any) -> list[tuple[Any, Any]] | None:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(enumerate(value))
    return None


def _leaves_in(value: Any, keys: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Each value that is no container, with the keys that lead to it."""
    members = _members_of(value)
    if members is None:
        yield keys, value
    for key, member in members or ():
        yield from _leaves_in(member, (*keys, key))


def _containers_in(value: Any) -> Iterator[Any]:
    if isinstance(value, MutableMapping | MutableSequence):
        yield value
    for _, member in _members_of(value) or ():
        yield from _containers_in(member)


def _tolerance_for(results: Results, rtol: float | None, atol: float | None) -> Tolerance:
    tolerance = _USUAL
    if any(path.endswith(_AS_BFLOAT16) or array.dtype == np.float16 for path, array in results[_OUTPUT].items()):
        tolerance = _HALF_PRECISION
    if rtol is not None:
        tolerance = dataclasses.replace(tolerance, relative=rtol)
    if atol is not None:
        tolerance = dataclasses.replace(tolerance, absolute=atol)
    return tolerance


def _why_nothing_is_compared(hooked: _Steps, plain: _Steps, tolerance: Tolerance, *, is_compiled: bool) -> str | None:
    """By the eager runs: a comparison counts only if the loss of the hooks would show in a real value."""
    outputs = hooked.first[_OUTPUT].values()
    floats = [array for array in outputs if array.dtype.kind == "f"]
    if outputs and not any(_real_values(array).any() for array in floats or outputs):
        return (
            "the output is empty, or all NaN or infinite, so nothing can be compared; give inputs that the model takes"
        )
    for step, plain_step in ((hooked.first, plain.first), (hooked.second, plain.second)):
        if any(
            _shows_a_change(step.get(label, {}), plain_step.get(label, {}), tolerance)
            for label in (_OUTPUT, _GRADIENTS)
        ):
            return None
    if not _shows_a_change(hooked.first[_RECORDED], hooked.empty_record, tolerance):
        return (
            "the hooks change nothing in eager mode, so their loss could not show; "
            "check that they fire, and have add_hooks return the list that they append to"
        )
    if is_compiled and not _shows_a_change(hooked.second[_RECORDED], hooked.empty_record, tolerance):
        return (
            "the hooks record only the first step, which cannot be told from a call while tracing; "
            "have them record every call"
        )
    return None


def _real_values(array: Any) -> Any:
    return np.isfinite(array) if array.dtype.kind in "fc" else np.ones(array.shape, bool)


def _shows_a_change(arrays: Arrays, before: Arrays, tolerance: Tolerance) -> bool:
    """Whether a value that is neither NaN nor infinite is new, other than it was, or gone."""
    if any(_real_values(before[path]).any() for path in before.keys() - arrays.keys()):
        return True
    for path, array in arrays.items():
        real = _real_values(array)
        if path not in before or before[path].shape != array.shape:
            changed = real.any()
        else:
            changed = real.any() and describe_mismatch({path: array[real]}, {path: before[path][real]}, tolerance)
        if changed:
            return True
    return False
