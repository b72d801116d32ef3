"""Finding and starting the adapter of a stack."""

from __future__ import annotations

import contextlib
import functools
import importlib.metadata
import inspect
import os
import pkgutil
import platform
from typing import TYPE_CHECKING

from hookmatrix_cell.frameworks import FRAMEWORKS
from hookmatrix_cell.frameworks.base.adapter import Adapter
from hookmatrix_cell.protocol.spec import Spec
from hookmatrix_cell.protocol.stack import Stack

if TYPE_CHECKING:
    from hookmatrix_cell.programs.syntax import Syntax


class LoadError(RuntimeError):
    """The user's adapter or set-up step cannot be used."""


@functools.cache
def load(stack: Stack) -> Adapter:
    """Import the framework and select the device, with the spec's `device_settings`."""
    if stack.framework in FRAMEWORKS:
        os.environ.update(spec_of(stack).variables_on(stack.computes_on))
    adapter_class = _adapter_class(stack)
    for step in stack.setup:
        _set_up(step)
    adapter = adapter_class(stack.computes_on)
    adapter.spec = spec_of(stack)
    adapter.check_backends()
    return adapter


@functools.cache
def spec_of(stack: Stack) -> Spec:
    """With the modes that the stack has. A built-in framework is not imported for it."""
    if stack.framework in FRAMEWORKS:
        return FRAMEWORKS[stack.framework].on(stack)
    return Spec(name=stack.framework, adapter=str(stack.adapter), modes=_adapter_class(stack).listed_modes())


def syntax_of(stack: Stack, mode: str) -> Syntax:
    """How a hunt writes programs for a stack whose spec has a `source`. The framework is not imported for it."""
    spec = spec_of(stack)
    syntax: Syntax = pkgutil.resolve_name(str(spec.source))(spec, spec.mode(mode), stack)
    return syntax


def version_of(stack: Stack, name: str) -> str | None:
    """Of the framework, Python or any package. None for a package that is not installed."""
    if name == stack.framework:
        return load(stack).version
    if name == "python":
        return platform.python_version()
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None


def versions_in_words(stack: Stack) -> str:
    """For the head of a script."""
    return f"{stack.framework} {version_of(stack, stack.framework)} and Python {platform.python_version()}"


def may_fork(stack: Stack) -> bool:
    """Whether a process that has only imported the framework can be forked. A card's driver may load at import."""
    return stack.adapter is None and stack.computes_on == "cpu" and spec_of(stack).may_fork


def preload(stack: Stack) -> None:
    """Import the framework and its compilers, and run nothing."""
    _adapter_class(stack)
    for name in spec_of(stack).lazy_imports:
        with contextlib.suppress(ImportError):  # it only saves time
            importlib.import_module(name)
    # Compilers ask `inspect` where code lies. Its first answer takes a look at every module's path.
    inspect.getmodule(preload.__code__)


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
