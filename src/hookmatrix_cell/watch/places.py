"""From a stack to the lines that a report names."""

# ruff: noqa: PTH100, PTH120, PTH206 (file names are compared as text, without a look at the disk)

from __future__ import annotations

import enum
import os
from types import FrameType, ModuleType

from hookmatrix_cell.protocol.watch_log import Place
from hookmatrix_cell.watch.frames import stack

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


class Origin(enum.Enum):
    PYTHON = enum.auto()
    """The standard library, or generated code."""
    FRAMEWORK = enum.auto()
    LIBRARY = enum.auto()
    USER = enum.auto()


class Places:
    def __init__(self, package: ModuleType) -> None:
        self._framework = os.path.dirname(package.__file__ or "") + os.sep
        self._files: dict[str, tuple[str, Origin]] = {}

    def origin(self, frame: FrameType) -> Origin:
        return self._file(frame)[1]

    def line(self, frame: FrameType) -> tuple[str, int]:
        return self._file(frame)[0], frame.f_lineno or frame.f_code.co_firstlineno

    def of(self, frame: FrameType) -> Place:
        """The innermost line outside the framework, and the innermost line of the user's own."""
        outside = None
        for caller in stack(frame):
            origin = self.origin(caller)
            if origin is Origin.USER:
                return Place(*self.line(outside or caller), *self.line(caller))
            if origin is Origin.LIBRARY and outside is None:
                outside = caller
        line = self.line(outside or frame)
        return Place(*line, *line)

    def _file(self, frame: FrameType) -> tuple[str, Origin]:
        name = frame.f_code.co_filename
        if name not in self._files:
            self._files[name] = self._classify(name)
        return self._files[name]

    def _classify(self, name: str) -> tuple[str, Origin]:
        if name.startswith("<"):
            return name, Origin.PYTHON
        path = os.path.abspath(name)
        if name.startswith(self._framework):
            return path, Origin.FRAMEWORK
        if {"site-packages", "dist-packages"}.intersection(path.split(os.sep)):
            return path, Origin.LIBRARY
        if name.startswith(_STANDARD_LIBRARY):
            return path, Origin.PYTHON
        return path, Origin.USER
