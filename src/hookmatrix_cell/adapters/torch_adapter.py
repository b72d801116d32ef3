"""PyTorch, with torch-npu for Ascend."""

from __future__ import annotations

import importlib
from typing import Any

import torch

from hookmatrix_cell.adapters.base import Adapter, DeviceError


class TorchAdapter(Adapter):
    package = torch

    def select_device(self) -> None:
        if self.device == "cpu":
            return
        if self.device == "npu":
            importlib.import_module("torch_npu")
        if not getattr(torch, self.device).is_available():
            raise DeviceError(f"torch {self.version} finds no {self.device} device; check its build and the driver")
        if self.device == "npu":
            torch.npu.conv.allow_hf32 = False
            torch.npu.matmul.allow_hf32 = False
        else:
            torch.backends.cudnn.allow_tf32 = False
            torch.backends.cuda.matmul.allow_tf32 = False

    def device_name(self) -> str | None:
        return str(getattr(torch, self.device).get_device_name(0))

    def device_of(self, tensor: Any) -> str:
        return str(tensor.device.type)

    def tensor(self, array: Any) -> Any:
        return torch.tensor(array, device=self.device)

    def numpy(self, tensor: Any) -> Any:
        return tensor.detach().cpu().numpy()
