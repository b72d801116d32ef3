"""MindSpore."""

from __future__ import annotations

from typing import Any

import mindspore as ms

from hookmatrix_cell.adapters.base import Adapter, DeviceError

_TARGETS = {"cpu": "CPU", "cuda": "GPU", "npu": "Ascend"}


class MindSporeAdapter(Adapter):
    package = ms

    def select_device(self) -> None:
        context = getattr(ms.device_context, _TARGETS[self.device].lower())
        if not context.is_available():
            raise DeviceError(f"mindspore {self.version} finds no {self.device} device; check the toolkit and driver")
        ms.set_device(_TARGETS[self.device], 0)
        if self.device == "cuda":
            context.op_precision.conv_allow_tf32(False)
            context.op_precision.matmul_allow_tf32(False)
        if self.device == "npu":
            context.op_precision.conv_allow_hf32(False)
            context.op_precision.matmul_allow_hf32(False)

    def device_name(self) -> str | None:
        return str(ms.hal.get_device_name(0))

    def device_of(self, tensor: Any) -> str:
        target = str(tensor.device).partition(":")[0]
        return next((kind for kind, name in _TARGETS.items() if name == target), target)

    def tensor(self, array: Any) -> Any:
        tensor = ms.Tensor(array)
        # A new tensor stays on the host until an operator needs it.
        return tensor if self.device == "cpu" else tensor.move_to(_TARGETS[self.device])

    def numpy(self, tensor: Any) -> Any:
        return tensor.asnumpy()
