"""`hookmatrix watch` on Paddle, MindSpore and Jittor: each fault is reported, and a correct program is unchanged."""

import functools
import os
import re
from unittest import mock

import pytest

from hookmatrix_cell.verdicts.expectations import read
from support import ROOT
from support.watching import PROGRAMS, python_with, run_each, watch_each

# Jittor takes the end of a forked child for a crash, so each of its programs imports it anew.
IMPORTS = {"paddle": "paddle", "mindspore": "mindspore", "jittor": ""}
VARIABLES = {
    "GLOG_minloglevel": "1",  # Paddle and Jittor log the time
    "log_silent": "1",
    "nvcc_path": "",  # this and the rest stop Jittor's downloads
    **dict.fromkeys(("use_mkl", "use_mpi", "use_nccl", "use_cutt", "use_cutlass"), "0"),
}


def programs(framework, folder):
    return sorted((PROGRAMS / framework / folder).glob("*.py"))


def each_of(folder):
    found = [(framework, path) for framework in IMPORTS for path in programs(framework, folder)]
    return pytest.mark.parametrize(("framework", "program"), found, ids=lambda value: getattr(value, "stem", value))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    @functools.cache
    def results(run, framework, folder):
        python = python_with(framework)
        with mock.patch.dict(os.environ, VARIABLES):
            return run(python, programs(framework, folder), tmp_path_factory.mktemp(framework), IMPORTS[framework])

    return results


def without_times(output):
    """A framework's warning names the time, and the process before it."""
    return re.sub(r"(?m)^.*\d\d:\d\d:\d\d[.,\d]*", "", output)


@each_of("faulty")
def test_a_fault_is_reported_at_its_line(results, framework, program):
    results(watch_each, framework, "faulty")[program].check_fault()


@each_of("clean")
def test_a_correct_program_has_no_finding_and_the_same_output(results, framework, program):
    watched = results(watch_each, framework, "clean")[program]

    watched.check_calls()
    assert watched.hooks
    assert watched.findings + watched.notes == []
    assert without_times(watched.output) == without_times(results(run_each, framework, "clean")[program])


@pytest.mark.parametrize("framework", IMPORTS)
def test_each_cause_that_is_named_is_a_known_one(results, framework):
    watched = results(watch_each, framework, "faulty").values()
    named = {each["cause"] for program in watched for each in program.findings + program.notes} - {None}

    assert named
    assert named <= set(read(ROOT / f"tests/hooks/expectations/{framework}.toml").causes)
