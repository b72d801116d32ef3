"""Prove, before any case, that the framework imports and computes on the cell's device."""

from __future__ import annotations

import importlib.metadata
import platform
import random
import sys
import traceback
from pathlib import Path

import pytest

from hookmatrix_cell.frameworks import FRAMEWORKS, loading
from hookmatrix_cell.plugin import options
from hookmatrix_cell.protocol import events
from hookmatrix_cell.protocol.job import Job
from hookmatrix_cell.protocol.stack import Stack
from hookmatrix_cell.runner.channel import Send
from hookmatrix_cell.runner.installed import InstalledCheck


class Preflight:
    """A pytest plugin. It acts after the suite's conftest, which may set what the framework reads at import."""

    def __init__(self, job: Job, suite: Path, installed: InstalledCheck, send: Send) -> None:
        self.job = job
        self.suite = suite
        self.installed = installed
        self.send = send

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        self.send(self._environment())
        if self.job.stack is None:
            return
        try:
            ready = self._probe(self.job.stack)
            self.installed.check_importable()
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            self.send(events.Problem(message=f"the preflight failed: {_root_cause(error)}"))
            pytest.exit("the preflight failed", returncode=pytest.ExitCode.INTERNAL_ERROR)
        self.send(ready)

        import numpy

        random.seed(self.job.seed)
        numpy.random.seed(self.job.seed)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """The host refuses such arguments, but a suite's settings or conftest can give them too."""
        if not self.job.hook_plugin or self.job.stack is None:
            return
        used = options.required_stack(session.config)
        for name, asked in vars(self.job.stack).items():
            if getattr(used, name) != asked:
                what = name.replace("_", " ")
                message = f"the cases would use the {what} {getattr(used, name)}, not the cell's {asked}"
                self.send(events.Problem(message=f"{message}; take out what sets that option of pytest"))

    def _environment(self) -> events.Environment:
        beneath = None
        if self.installed.in_overlay:
            beneath = _packages([entry for entry in sys.path if not entry.startswith(sys.prefix)])
        return events.Environment(
            python=platform.python_version(),
            packages=_packages(sys.path),
            base_packages=beneath,
            installed={package: list(modules) for package, modules in self.installed.packages.items()},
            settings=self._settings(),
        )

    def _settings(self) -> dict[str, str]:
        stack = self.job.stack
        if stack is None or stack.framework not in FRAMEWORKS:
            return {}
        spec = loading.spec_of(stack)
        if not self.job.hook_plugin:  # no test then runs in a mode
            return spec.settings_shown(stack.computes_on, ())
        return spec.settings_shown(stack.computes_on, self.job.modes or spec.mode_names)

    def _probe(self, stack: Stack) -> events.Ready:
        adapter = loading.load(stack)
        for mode in self.job.modes:
            if mode not in adapter.spec.mode_names:
                choices = ", ".join(adapter.spec.mode_names)
                raise RuntimeError(f'{stack.framework} has no mode "{mode}"; in `modes`, choose among {choices}')
        probe = adapter.probe()
        if probe.device != stack.computes_on:
            raise RuntimeError(f"an operation meant for {stack.computes_on} ran on {probe.device}")
        if Path(probe.location).resolve().is_relative_to(self.suite):
            raise RuntimeError(
                f"{stack.framework} was imported from the suite's folder; name only the tests with --suite"
            )
        return events.Ready(
            version=probe.version,
            location=probe.location,
            device=probe.device,
            device_name=probe.device_name,
            driver=probe.driver,
            modes_not_run=[mode for mode in adapter.spec.mode_names if self.job.modes and mode not in self.job.modes],
        )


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


def _root_cause(error: BaseException) -> str:
    described = f"{type(error).__name__}: {str(error).strip()}"
    cause = error.__cause__
    return f"{described} (from {_root_cause(cause)})" if cause else described
