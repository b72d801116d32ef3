"""Finding and starting the adapter of a stack."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import pkgutil

from hookmatrix_cell.adapters.base import Adapter, DeviceError, Probe
from hookmatrix_cell.protocol.frameworks import DEVICES, EAGER, FRAMEWORKS, Framework
from hookmatrix_cell.protocol.stack import Stack

__all__ = ["DEVICES", "EAGER", "FRAMEWORKS", "Adapter", "DeviceError", "Framework", "Probe", "framework_of", "load"]


class LoadError(RuntimeError):
    """The user's adapter or set-up step cannot be used."""


@functools.cache
def load(stack: Stack) -> Adapter:
    """Import the framework, select the device and switch reduced-precision float32 (TF32, HF32) off."""
    adapter_class = _adapter_class(stack)
    for step in stack.setup:
        _set_up(step)
    adapter = adapter_class(stack.computes_on)
    adapter.stack = stack
    adapter.framework = framework_of(stack)
    adapter.check_backends()
    return adapter


@functools.cache
def framework_of(stack: Stack) -> Framework:
    """The stack's modes. A built-in framework is not imported to learn them."""
    if stack.framework in FRAMEWORKS:
        return FRAMEWORKS[stack.framework].with_modes(stack.extra_modes)
    adapter_class = _adapter_class(stack)
    compiled = tuple(adapter_class.compiled_modes)
    saved = tuple(adapter_class.saved_modes)
    return Framework(adapter=str(stack.adapter), compiled=compiled, quick=compiled[:1], saved=saved)


def may_fork(stack: Stack) -> bool:
    """Whether a process that has only imported the framework can be forked. A card's driver may load at import."""
    return stack.adapter is None and stack.computes_on == "cpu"


def preload(stack: Stack) -> None:
    """Import the framework and its compilers, and run nothing."""
    for name in _adapter_class(stack).lazy_imports:
        with contextlib.suppress(ImportError):  # it only saves time
            importlib.import_module(name)


def _adapter_class(stack: Stack) -> type[Adapter]:
    if stack.adapter is None:
        built_in: type[Adapter] = pkgutil.resolve_name(FRAMEWORKS[stack.framework].adapter)
        return built_in
    try:
        found = pkgutil.resolve_name(stack.adapter)
    except (ImportError, AttributeError, ValueError) as error:
        raise LoadError(f"the adapter {stack.adapter} cannot be imported; check its name, and install it") from error
    if not (inspect.isclass(found) and issubclass(found, Adapter)):
        raise LoadError(f"{stack.adapter} is no adapter; name a subclass of hookmatrix_cell.Adapter")
    if inspect.isabstract(found):
        raise LoadError(f"{stack.adapter} lacks methods; define {', '.join(sorted(found.__abstractmethods__))}")
    return found


def _set_up(step: str) -> None:
    try:
        found = pkgutil.resolve_name(step if ":" in step else f"{step}:")
        if ":" in step:
            found()
    except Exception as error:
        raise LoadError(f"the set-up step {step} failed; check its name, and that its package is installed") from error
