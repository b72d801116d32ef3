"""Jittor."""

from __future__ import annotations

import os
from typing import Any

import jittor as jt

from hookmatrix_cell.adapters.base import Adapter, DeviceError


class JittorAdapter(Adapter):
    package = jt

    def select_device(self) -> None:
        if self.device == "cpu":
            jt.flags.use_cuda = 0
        elif self.device == "npu":
            # Jittor only warns when its Ascend back end fails to load.
            if not jt.compiler.has_acl:
                raise DeviceError(f"jittor {self.version} did not load its npu back end; check that ccec is on PATH")
            jt.flags.use_acl = 1
            jt.flags.use_cuda = 1
        else:
            if not jt.compiler.has_cuda or jt.compiler.has_acl:
                raise DeviceError(f"jittor {self.version} finds no cuda device; check nvcc_path and the driver")
            os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
            jt.flags.use_tensorcore = 0
            jt.flags.use_cuda = 1

    def device_name(self) -> str | None:
        return None

    def device_of(self, tensor: Any) -> str:
        # A Var has no location until it is computed.
        tensor.sync()
        location = str(tensor.location())
        if location == "device":
            return "npu" if jt.compiler.has_acl else "cuda"
        return location

    def tensor(self, array: Any) -> Any:
        return jt.array(array, dtype=str(array.dtype))

    def numpy(self, tensor: Any) -> Any:
        # Reading a Var moves it to the host, so read a copy.
        return tensor.copy().numpy()
