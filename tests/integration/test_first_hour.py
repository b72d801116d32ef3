"""What a library's author tries first."""

import re
import shlex

import pytest

USES_DATA = """
    def test_data():
        word = open("tests/data/input.txt").read()
        import mylib
        assert word == mylib.WORD
"""


@pytest.fixture
def library(docked):
    docked.write("setup.py", "from setuptools import setup\nsetup(name='mylib', version='1', packages=['mylib'])")
    docked.write("mylib/__init__.py", "WORD = 'hooks'")
    docked.write("tests/test_data.py", USES_DATA)
    docked.write("tests/data/input.txt", "hooks")
    return docked


def test_the_repro_command_and_the_hint_work_as_printed_and_a_project_with_only_setup_py_installs(library):
    output = library.run("run", "paddle_cpu", "--suite", "tests", code=1)

    repro = re.search(r"hookmatrix (repro .*)", output)[1]
    assert "the same failure came back" in library.run(*shlex.split(repro), code=1)

    hinted = re.search(r"Hint: .*(--suite .*)", output)[1]
    library.run("run", "paddle_cpu", "--install", ".", *shlex.split(hinted))
    assert library.outcomes() == {"test_data": "pass"}
    assert library.cell()["installed"] == {"mylib": ["mylib"]}
