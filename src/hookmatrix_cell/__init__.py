"""The part of hookmatrix that runs inside a cell. It needs only pytest, NumPy and the framework.

These names are the public API for adapters and controls. Cases also use `hooks`, `inputs`, `marks` and `sites`.
"""

from hookmatrix_cell.adapters.base import Adapter, DeviceError, Gradients
from hookmatrix_cell.adapters.blame import private_names
from hookmatrix_cell.adapters.lookup import Hook, MissingApi, look_up
from hookmatrix_cell.features import control

__all__ = ["Adapter", "DeviceError", "Gradients", "Hook", "MissingApi", "control", "look_up", "private_names"]
