"""The part of hookmatrix that runs inside a cell. It needs only pytest, NumPy and the framework.

These names are the public API for adapters and controls. Cases also use `hooks`, `inputs`, `marks` and `sites`.
"""

from hookmatrix_cell.features import control
from hookmatrix_cell.frameworks.base.adapter import Adapter, DeviceError, Gradients
from hookmatrix_cell.frameworks.base.blame import private_names
from hookmatrix_cell.frameworks.base.lookup import MissingApi, look_up
from hookmatrix_cell.protocol.capabilities import Capability
from hookmatrix_cell.protocol.hook_kinds import Hook

__all__ = [
    "Adapter",
    "Capability",
    "DeviceError",
    "Gradients",
    "Hook",
    "MissingApi",
    "control",
    "look_up",
    "private_names",
]
