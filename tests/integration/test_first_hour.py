"""What a library's author tries first."""

import re
import shlex

import pytest

from support.wheels import wheel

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


def test_after_init_a_run_installs_the_project_with_its_extra_and_runs_its_tests(project, tmp_path):
    extras = {"test": [f"for_tests @ {wheel(tmp_path, 'for_tests').as_uri()}"]}
    project.write("setup.py", f"import setuptools\nsetuptools.setup(name='mylib', extras_require={extras})")
    project.write("src/mylib/__init__.py", "import paddle")
    project.write("tests/test_it.py", "import for_tests, mylib\ndef test_it(): assert for_tests.VERSION == '1.0'")
    project.run("init", "--no-workflow", "--devices", "cpu")

    project.run("run")

    assert project.outcomes() == {"test_it": "pass"}
    assert project.cell()["installed"] == {"mylib": ["mylib"]}
    assert 'mylib has no extra "tests"; choose among test' in project.run("run", "--install", ".[tests]", code=3)
