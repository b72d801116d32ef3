"""The code that --install names is the code that runs, in every process of a test."""

import os

import pytest

from support.wheels import wheel

HEADER = """
import multiprocessing, os, subprocess, sys

def load():
    import acme

def in_process(method):
    process = multiprocessing.get_context(method).Process(target=load)
    process.start()
    process.join()
"""

# None of these looks at how its child ended.
CHILDREN = {
    "command": "subprocess.run([sys.executable, '-c', 'import acme'])",
    "module": "subprocess.run('python -m acme', shell=True)",
    "spawn": "sys.path.insert(0, os.getcwd()); in_process('spawn')",
    "fork": "sys.path.insert(0, os.getcwd()); in_process('fork')",
}


@pytest.fixture(params=["venv", pytest.param("docker", marks=pytest.mark.xdist_group("docker"))])
def installing(request, project):
    """A project in which every run installs `acme`."""
    if request.param == "docker":
        project.env |= request.getfixturevalue("testbed")
    project.env["HOOKMATRIX_INSTALL"] = wheel(project.folder, "acme", files={"acme.py": "WORKS = False"}).name
    project.env["HOOKMATRIX_SUITE"] = "suite"
    return project


@pytest.mark.parametrize("child", CHILDREN)
def test_another_copy_in_a_child_process_is_an_error(installing, child):
    installing.write("suite/acme.py", "WORKS = True")
    installing.write("suite/tests/test_it.py", f"{HEADER}\ndef test_it(): {CHILDREN[child]}")

    installing.run("run", "paddle_cpu", code=3)

    assert "but `import acme` finds" in installing.cell()["reason"]


def test_a_child_gets_the_installed_code_or_none(installing):
    installing.write("suite/other/acme.py", "WORKS = True")
    installing.write("suite/same/acme.py", "WORKS = False")
    installing.write("suite/nested/inner.py", "import acme\ndef test_it(): assert acme.WORKS is False")
    installing.write(
        "suite/tests/test_it.py",
        """
        import subprocess, sys

        IMPORT = [sys.executable, "-c", "import acme"]

        def test_an_exact_copy():
            subprocess.run(IMPORT, cwd="same", check=True)

        def test_a_program_of_the_environment_below():
            subprocess.run(["pytest", "nested/inner.py"], check=True)

        def test_another_copy_without_our_variables():
            subprocess.run(IMPORT, cwd="other", env={}, check=True)
        """,
    )

    installing.run("run", "paddle_cpu", code=1)

    assert installing.outcomes() == {
        "test_an_exact_copy": "pass",
        "test_a_program_of_the_environment_below": "pass",
        "test_another_copy_without_our_variables": "fail",
    }


def test_a_project_with_an_old_build_folder_is_installed_as_pip_would(installing):
    installing.env["HOOKMATRIX_INSTALL"] = "./project"
    installing.write("project/setup.py", "import setuptools; setuptools.setup(name='acme', py_modules=['acme'])")
    source = installing.write("project/acme.py", "AGE = 'new'")
    built = installing.write("project/build/lib/acme.py", "AGE = 'old'")
    installing.write("suite/test_it.py", "import acme, os\ndef test_it(): assert acme.AGE == 'new'")
    installing.write("suite/test_link.py", "import os\ndef test_link(): assert os.readlink('dangling') == 'gone'")
    for folder in ("project", "suite"):
        (installing.folder / folder / "dangling").symlink_to("gone")
    os.utime(built, (1e9, 1e9))

    installing.run("run", "paddle_cpu")
    installing.write("plan.json", installing.run("list", "--json", "paddle_cpu"))
    installing.run("merge", "reports", "--plan", "plan.json", "--out", "merged")
    assert "Successfully installed" not in log_of(installing, code=0)

    # Now setuptools takes its product for the newer one, although no file's content has changed.
    os.utime(source, (9e8, 9e8))
    assert "assert 'old' == 'new'" in log_of(installing, code=1)


def log_of(project, code):
    project.run("run", "paddle_cpu", code=code)
    return (project.folder / "reports/paddle_cpu/log.txt").read_text()
