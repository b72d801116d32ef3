"""PaddlePaddle, with paddle-custom-npu for Ascend."""

from __future__ import annotations

import os
from typing import Any

import paddle

from hookmatrix_cell.adapters.base import Adapter, DeviceError


class PaddleAdapter(Adapter):
    package = paddle

    def select_device(self) -> None:
        if self.device == "cuda":
            os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
            if not (paddle.is_compiled_with_cuda() and paddle.device.cuda.device_count()):
                raise DeviceError(f"paddle {self.version} finds no cuda device; check its build and the driver")
            paddle.base.core.set_cublas_switch(False)
            paddle.base.core.set_cudnn_switch(False)
        if self.device == "npu" and "npu" not in (paddle.device.get_all_custom_device_type() or ()):
            raise DeviceError(f"paddle {self.version} finds no npu device; check paddle-custom-npu and the driver")
        paddle.set_device({"cpu": "cpu", "cuda": "gpu:0", "npu": "npu:0"}[self.device])

    def device_name(self) -> str | None:
        return str(paddle.device.cuda.get_device_name(0)) if self.device == "cuda" else None

    def device_of(self, tensor: Any) -> str:
        place = tensor.place
        if place.is_custom_place():
            return str(place.custom_device_type())
        if place.is_gpu_place():
            return "cuda"
        return "cpu" if place.is_cpu_place() else str(place)

    def tensor(self, array: Any) -> Any:
        return paddle.to_tensor(array)

    def numpy(self, tensor: Any) -> Any:
        return tensor.numpy()
