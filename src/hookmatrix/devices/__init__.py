"""Kinds of device: finding cards, leasing them, and handing them to a cell."""

from __future__ import annotations

import re

from hookmatrix.devices.base import Device, Symptom
from hookmatrix.devices.cpu import Cpu
from hookmatrix.devices.cuda import Cuda
from hookmatrix.devices.custom import Custom
from hookmatrix.devices.npu import Npu
from hookmatrix.matrix.cell import Cell

DEVICES: dict[str, Device] = {"cpu": Cpu(), "cuda": Cuda(), "npu": Npu()}

_ANY_DEVICE = (
    Symptom(
        r"exec format error|wrong ELF class|no matching manifest for|does not match the specified platform",
        "the image or a package is for another architecture; choose the right one with --platform or `base_image`",
    ),
    Symptom(r"no space left on device", "the disk is full; `hookmatrix clean` frees what is outdated"),
    Symptom(
        r"error gathering device information",
        "the engine's machine lacks a device node; check --cards, and `card_nodes` and `nodes` in the matrix",
    ),
    Symptom(r"bind source path does not exist", "the engine's machine lacks a path to mount; check `mounts`"),
)
_DEVICE_ERROR = re.compile(
    r"\bDeviceError\b|(CUDA|HIP|NPU function|ACL) error|\bacl(Init|rt\w+)|Ascend error", re.IGNORECASE
)


def device_of(cell: Cell) -> Device:
    """`card_nodes` also replaces the way in which NVIDIA's and Huawei's cards are found and handed over."""
    if cell.device == "cpu" or (cell.device in DEVICES and not cell.card_nodes):
        return DEVICES[cell.device]
    return Custom(cell.card_nodes)


def is_device_error(text: str) -> bool:
    """Whether a failure's text blames the device, so that another card may do."""
    return bool(_DEVICE_ERROR.search(text))


def diagnose(device: Device, text: str) -> Symptom | None:
    """The known trouble that a failure's text shows."""
    symptoms = (*_ANY_DEVICE, *device.symptoms)
    return next((symptom for symptom in symptoms if re.search(symptom.pattern, text, re.IGNORECASE)), None)
