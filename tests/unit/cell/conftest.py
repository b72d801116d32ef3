import dataclasses
import json
import textwrap
from pathlib import Path

import pytest

import hookmatrix_cell.harness  # NumPy cannot be imported again after pytester has unloaded it
import hookmatrix_cell.verdicts.expectations  # noqa: F401 - or its errors would be of another class in each run
from hookmatrix_cell.protocol.job import RUN_ONCE

IMPORTS = """\
import os, signal, time, unittest, warnings
import pytest
from hookmatrix_cell.features import control
from hookmatrix_cell.inputs import X
from hookmatrix_cell.marks import compiled_too, in_every_mode, needs, not_on, on_two_ranks, only_on
"""


class Recorder:
    def __init__(self):
        self.cases = {}
        self.if_crashed = []

    @pytest.hookimpl(optionalhook=True)
    def pytest_hookmatrix_if_crashed(self, verdict):
        self.if_crashed.append(verdict)

    def pytest_runtest_protocol(self, item):
        self.identity = getattr(item, "hookmatrix_identity", None)

    def pytest_runtest_logreport(self, report):
        if hasattr(report, "hookmatrix_verdict"):
            case = dataclasses.asdict(self.identity) | dataclasses.asdict(report.hookmatrix_verdict)
            self.cases[self.identity.id, self.identity.mode] = json.loads(json.dumps(case, allow_nan=False))


class Suite:
    """A suite of cases for the toy framework."""

    def __init__(self, pytester):
        self.pytester = pytester
        pytester.makeini("[pytest]")
        pytester.makeconftest(Path(__file__).with_name("toy.py").read_text())

    def adapter(self, source):
        """Run this source after the toy is defined, to change it."""
        with (self.pytester.path / "conftest.py").open("a") as conftest:
            conftest.write("\n" + textwrap.dedent(source))

    def cases(self, source, topic="topic"):
        self.pytester.makepyfile(**{f"test_{topic}": IMPORTS + textwrap.dedent(source)})

    def expectations(self, text, name="expectations/torch.toml", framework="torch"):
        path = self.pytester.path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f'schema = 1\nframework = "{framework}"\n' + textwrap.dedent(text))
        return f"--expectations={path}"

    def run(self, *arguments):
        """pytest's result, with `cases` added: each case as results.json holds it, by id and mode."""
        recorder = Recorder()
        result = self.pytester.runpytest_inprocess("--framework=torch", *arguments, plugins=[recorder])
        result.cases = recorder.cases
        result.if_crashed = recorder.if_crashed
        result.outcomes = {key: case["outcome"] for key, case in recorder.cases.items()}
        return result

    def only(self, *arguments):
        """The one case that ran, after checking that pytest's exit status agrees with it."""
        result = self.run(*arguments)
        (case,) = result.cases.values()
        assert result.ret == (case["outcome"] not in {"pass", "differs", "unsupported", "skipped"})
        return case


@pytest.fixture
def suite(pytester, monkeypatch):
    """Its red cases run once, since a run without hooks costs a process. test_gaps.py has the further runs."""
    monkeypatch.setenv(RUN_ONCE, "1")
    return Suite(pytester)
