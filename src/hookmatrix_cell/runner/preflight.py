"""Prove, before any case, that the framework imports and computes on the cell's device."""

from __future__ import annotations

import dataclasses
import importlib.metadata
import importlib.util
import json
import platform
import random
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import pytest

from hookmatrix_cell import adapters
from hookmatrix_cell.protocol.job import Job

INSTALLED = "hookmatrix-installed.json"
"""Names, in an environment's prefix, the distributions that --install put there."""


class Preflight:
    """A pytest plugin. It acts after the suite's conftest, which may set what the framework reads at import."""

    def __init__(self, job: Job, send: Callable[..., None]) -> None:
        self.job = job
        self.send = send

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        overlaid = Path(sys.prefix, INSTALLED).exists()
        beneath = _packages([entry for entry in sys.path if not entry.startswith(sys.prefix)]) if overlaid else None
        self.send("environment", python=platform.python_version(), packages=_packages(sys.path), base_packages=beneath)
        if self.job.framework is None:
            return
        started = time.monotonic()
        try:
            probe = adapters.load(self.job.framework, self.job.device).probe()
            if probe.device != self.job.device:
                raise RuntimeError(f"an operation meant for {self.job.device} ran on {probe.device}")
            _check_installed()
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            self.send("problem", message=f"the preflight failed: {_root_cause(error)}")
            pytest.exit("the preflight failed", returncode=pytest.ExitCode.INTERNAL_ERROR)
        self.send("ready", seconds=time.monotonic() - started, **dataclasses.asdict(probe))

        import numpy

        random.seed(self.job.seed)
        numpy.random.seed(self.job.seed)


def _packages(path: list[str]) -> dict[str, str]:
    packages: dict[str, str] = {}
    for distribution in importlib.metadata.distributions(path=path):
        # The folder's name gives both, at a fraction of the cost of parsing the metadata.
        folder = Path(getattr(distribution, "_path", ""))
        name, _, version = folder.stem.partition("-")
        if folder.suffix != ".dist-info" or not version:
            name, version = distribution.metadata["Name"] or "", distribution.version
        if name:  # the first on the path is the one imported
            packages.setdefault(name.lower().replace("_", "-").replace(".", "-"), version)
    return dict(sorted(packages.items()))


def _check_installed() -> None:
    """What --install put here must be what Python imports."""
    record = Path(sys.prefix, INSTALLED)
    if not record.exists():
        return
    for name, modules in json.loads(record.read_text(encoding="utf-8")).items():
        for module, file in modules.items():
            spec = importlib.util.find_spec(module)
            found = spec.origin if spec else None
            if found is None or Path(found).resolve() != Path(file).resolve():
                raise RuntimeError(f"{name} was installed as {file}, but `import {module}` finds {found}")


def _root_cause(error: BaseException) -> str:
    described = f"{type(error).__name__}: {str(error).strip()}"
    cause = error.__cause__
    return f"{described} (from {_root_cause(cause)})" if cause else described
