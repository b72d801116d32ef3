"""Kinds of device: finding cards, leasing them, and handing them to a cell."""

from __future__ import annotations

import re

from hookmatrix.devices.base import Device, Symptom
from hookmatrix.devices.cpu import Cpu
from hookmatrix.devices.cuda import Cuda
from hookmatrix.devices.custom import Custom
from hookmatrix.devices.npu import Npu

DEVICES: dict[str, Device] = {"cpu": Cpu(), "cuda": Cuda(), "npu": Npu()}


def device_named(name: str) -> Device:
    return DEVICES.get(name) or Custom()


_ANY_DEVICE = (
    Symptom(
        r"exec format error|wrong ELF class|no matching manifest for|does not match the specified platform",
        "the image or a package is for another architecture; choose the right one with --platform or `base_image`",
    ),
    Symptom(r"no space left on device", "the disk is full; `hookmatrix clean` frees what is outdated"),
)


def diagnose(device: str, text: str) -> Symptom | None:
    """The known trouble that a failure's text shows."""
    symptoms = (*_ANY_DEVICE, *device_named(device).symptoms)
    return next((symptom for symptom in symptoms if re.search(symptom.pattern, text, re.IGNORECASE)), None)
