"""A pytest plugin that plants the faults named with --plant for a whole run, child processes included."""

import contextlib
import fnmatch

import catalogue
import pytest

from hookmatrix_cell.frameworks import loading
from hookmatrix_cell.plugin import options


def pytest_addoption(parser):
    parser.addoption("--plant", required=True, help="a fault's name, or a glob")


@pytest.fixture(scope="session", autouse=True)
def _planted(pytestconfig):
    stack = options.required_stack(pytestconfig)
    faults = catalogue.all_faults(stack.framework, loading.load(stack))
    chosen = [fault for fault in faults if fnmatch.fnmatch(fault.name, pytestconfig.option.plant)]
    assert chosen, f'no fault is called "{pytestconfig.option.plant}"'
    with contextlib.ExitStack() as planted:
        for fault in chosen:
            planted.enter_context(fault.plant())
        yield
