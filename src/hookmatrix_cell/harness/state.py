"""What the parts of the harness share."""

from __future__ import annotations

import contextlib
import re
import warnings
from collections.abc import Callable, Iterator
from types import TracebackType
from typing import Any

import numpy as np

from hookmatrix_cell.frameworks.base.adapter import Adapter, Tensor
from hookmatrix_cell.isolation.child import holding_back_errors
from hookmatrix_cell.verdicts.trial import Trial

_DTYPE_FEATURES = ("float16", "float64", "int32")
# "Warning: ...", "[WARNING] ...", and the prefixes of glog ("W0102"), torch ("[W102") and Jittor ("[w 0102").
_NATIVE_WARNING = re.compile(r"warn|(^|\[)W ?\d{3,4} ", re.IGNORECASE)


class State:
    def __init__(self, adapter: Adapter, mode: str) -> None:
        self.adapter = adapter
        self.mode = mode
        self.rank = 0
        """Which of the two processes this is, in a case that runs on two ranks."""
        self.with_hooks = True
        """False in the run that shows whether the case breaks without its hooks too. `fw` then registers none."""
        self.trial = Trial()
        self.scene: TracebackType | None = None
        """Where the case first went wrong, for a debugger."""
        self._warnings_so_far: Callable[[], list[str]] = list
        self._global_handles: set[int] = set()
        """The id of each global hook's handle, until the case removes it."""
        self._cleanup = contextlib.ExitStack()

    @property
    def device(self) -> str:
        """What the framework calls the cell's device."""
        return self.adapter.device

    @property
    def compiles_only_backward(self) -> bool:
        return self.adapter.spec.mode(self.mode).compiles_only_backward

    @contextlib.contextmanager
    def session(self) -> Iterator[None]:
        with self.adapter.session(self.mode, self.trial.warnings), self._cleanup:
            yield

    @contextlib.contextmanager
    def listening_for_warnings(self) -> Iterator[None]:
        """Put Python's warnings into the trial, and those that native code writes to standard error."""
        with warnings.catch_warnings(record=True) as caught, holding_back_errors() as read_errors:
            warnings.simplefilter("always")

            def so_far() -> list[str]:
                native = [line for line in read_errors().splitlines() if _NATIVE_WARNING.search(line)]
                return [*(str(warning.message) for warning in caught), *native]

            self._warnings_so_far = so_far
            try:
                yield
            finally:
                self._warnings_so_far = list
                self.trial.warnings[:0] = so_far()

    def tensor(self, array: Any) -> Tensor:
        """A tensor on the cell's device that needs no gradient."""
        return self.adapter.tensor(self._array(array))

    def variable(self, array: Any) -> Tensor:
        """A leaf tensor on the cell's device that can be differentiated."""
        return self.adapter.variable(self._array(array))

    def numpy(self, tensor: Tensor) -> Any:
        """A copy of a tensor's values, once the tensor is shown to lie on the cell's device."""
        self._check_devices(tensor)
        return np.array(self.adapter.numpy(tensor))

    def dtype_of(self, tensor: Tensor) -> str:
        """The name of a tensor's dtype, such as "bfloat16"."""
        return str(tensor.dtype).rpartition(".")[2].lower()

    def _lean_on(self, feature: str) -> None:
        """Have the control of that name decide, after the case, whether the case says anything about hooks."""
        if feature not in self.trial.features:
            self.trial.features.append(feature)
            self.trial.save()

    def _array(self, values: Any) -> Any:
        array = as_array(values)
        if array.dtype.name in _DTYPE_FEATURES:
            self._lean_on(array.dtype.name)
        return array

    def _check_devices(self, value: Any) -> None:
        if isinstance(value, self.adapter.tensor_type):
            device = self.adapter.device_of(value)
            waiting = device == "cpu" and self.adapter.may_wait_on_host(value)
            if device != self.adapter.device and not waiting:
                self.trial.invalid.append(f"a tensor lay on {device}, not on {self.adapter.device}")
        elif isinstance(value, dict):
            self._check_devices(list(value.values()))
        elif isinstance(value, tuple | list):
            for item in value:
                self._check_devices(item)


def as_array(values: Any) -> Any:
    """NumPy arrays keep their dtype; anything else becomes float32."""
    return values.copy() if isinstance(values, np.ndarray) else np.array(values, dtype="float32")
