"""`hookmatrix hunt`."""

from __future__ import annotations

import argparse

from hookmatrix.cli.run import run_as_asked
from hookmatrix.errors import ExitCode
from hookmatrix.run.options import RunOptions
from hookmatrix.settings import Settings


def run(options: argparse.Namespace, settings: Settings) -> ExitCode:
    asked = RunOptions(settings=settings, pytest_args=tuple(options.pytest_args), hunt_minutes=options.minutes)
    return run_as_asked(options, asked)
