"""Whether a user's hooks do on their own model, in the case's mode, what they do in eager mode."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from hookmatrix_cell.adapters.base import Function, Module, Tensor
from hookmatrix_cell.harness.checking import Checking
from hookmatrix_cell.harness.mismatches import Tolerance, describe_mismatch
from hookmatrix_cell.harness.running import Running

Arrays = dict[str, Any]
"""The arrays within a value, by their paths."""
Results = dict[str, Arrays]

_SAME = "as in eager mode"
_RECORDED = "recorded by the hooks"


class Comparing(Running, Checking):
    def expect_same_as_eager(
        self,
        build: Callable[[], Module],
        add_hooks: Callable[[Module], Any],
        *inputs: Any,
        rtol: float = 1e-4,
        atol: float = 1e-5,
        gradients: bool = True,
    ) -> None:
        """Check a hooked model's output and gradients, and the list or dict that `add_hooks` returns, if any.

        `build` must give a new model with the same weights each time.
        """
        tolerance = Tolerance(relative=rtol, absolute=atol)
        gradients = gradients and not self.runs_saved_model  # a loaded model has weights of its own

        def run(*, hooked: bool, eager: bool) -> Results:
            net = build()
            recorded = add_hooks(net) if hooked else None
            results = self._results_of(net, inputs, eager=eager, gradients=gradients)
            results[_RECORDED] = dict(self._arrays_in(recorded, _RECORDED)) if recorded else {}
            return results

        plain = run(hooked=False, eager=True)
        wanted = run(hooked=True, eager=True)
        if not any(_mismatches(wanted, plain, tolerance).values()):
            self.trial.mistakes.append(
                "the hooks change nothing in eager mode, so their loss could not show; "
                "have add_hooks return the list that they append to"
            )
            return

        def check_without_hooks() -> None:
            try:
                cause = "; ".join(filter(None, _mismatches(run(hooked=False, eager=False), plain, tolerance).values()))
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
            if cause:
                self.trial.mistakes.append(
                    f"in {self.mode} mode the model goes wrong without any hook, so the case says nothing about hooks "
                    f"({cause}); check that `build` sets a seed, or raise rtol and atol"
                )

        try:
            mismatches = _mismatches(run(hooked=True, eager=False), wanted, tolerance)
        except Exception:
            check_without_hooks()
            raise
        for label, mismatch in mismatches.items():
            self._add(label, mismatch or _SAME, _SAME, right=not mismatch, summary=mismatch)
        if any(mismatches.values()):
            check_without_hooks()

    def _results_of(self, net: Module, inputs: Sequence[Any], *, eager: bool, gradients: bool) -> Results:
        args = [self._constant(x) for x in inputs]
        with contextlib.ExitStack() as stack:
            call: Function = net
            if eager:
                stack.enter_context(self.adapter.uncompiled(self.mode))
            elif self.compiles_only_backward and not gradients:
                self.trial.ran_outside_mode = True
            else:
                call = stack.enter_context(self._program(net, args))
            output = call(*args)
            results = {"output": dict(self._arrays_in(output, "output"))}
            if gradients:
                results["gradients"] = self._gradients_of(net, call, inputs, output)
        return results

    def _gradients_of(self, net: Module, call: Function, inputs: Sequence[Any], output: Any) -> Arrays:
        """Of the first tensor of the output."""
        like = self.numpy(self._first_tensor(output))
        # Under a seed of ones, the gradient of a softmax or a normalisation would be zero.
        seed = np.cos(np.arange(like.size)).reshape(like.shape).astype(like.dtype)
        for_inputs = all(isinstance(x, np.ndarray) and x.dtype.kind == "f" for x in inputs)
        args = [self._leaf(x) if for_inputs else self._constant(x) for x in inputs]

        def first_output(*args: Any) -> Tensor:
            return self._first_tensor(call(*args))

        function = call if isinstance(output, self.adapter.tensor_type) else first_output
        result = self.adapter.backward(function, args, self.tensor(seed), self.adapter.parameters(net), for_inputs)
        return dict([*self._arrays_in(result.inputs, "inputs"), *self._arrays_in(result.weights, "weights")])

    def _first_tensor(self, value: Any) -> Tensor:
        while not isinstance(value, self.adapter.tensor_type):
            value = next(iter(value.values() if isinstance(value, Mapping) else value))
        return value

    def _arrays_in(self, value: Any, path: str) -> Iterator[tuple[str, Any]]:
        if isinstance(value, self.adapter.tensor_type):
            # A user's hook may well keep its copies on the host.
            read = self.adapter.numpy if path.startswith(_RECORDED) else self.numpy
            yield path, np.array(read(value))
        elif isinstance(value, Mapping):
            for key, item in value.items():
                yield from self._arrays_in(item, f"{path}[{key!r}]")
        elif isinstance(value, list | tuple):
            for index, item in enumerate(value):
                yield from self._arrays_in(item, f"{path}[{index}]")
        elif isinstance(value, np.ndarray | np.generic | int | float | str):
            yield path, np.array(value)
        elif value is not None:
            self.trial.mistakes.append(
                f"{path} is a {type(value).__name__}, which cannot be compared; "
                "give tensors, numbers, strings, or lists and dicts of them"
            )


def _mismatches(observed: Results, expected: Results, tolerance: Tolerance) -> dict[str, str | None]:
    return {label: describe_mismatch(observed[label], expected[label], tolerance) for label in expected}
