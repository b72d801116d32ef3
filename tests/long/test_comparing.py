"""A user's model against its eager run: in each framework, with real libraries, and as docs/comparing.md shows it."""

import re
import subprocess

import pytest

from support import ROOT, comparisons
from support.installing import UV, installed
from support.project import Project

PAGE = (ROOT / "docs/comparing.md").read_text()
PINS = re.findall(
    r"(?m)^(?:transformers|peft|opacus)==\S+", (ROOT / "tests/libraries/requirements/torch.txt").read_text()
)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "mine", {"HOOKMATRIX_ENGINE": "venv", "HOOKMATRIX_LOCK_DIR": tmp_path / "locks"})


@pytest.fixture
def with_libraries(project):
    project.write("pyproject.toml", f'[project]\nname = "mine"\nversion = "1"\ndependencies = {PINS}\n')
    project.write("src/mine/__init__.py", "import torch")
    return project


@pytest.mark.parametrize(
    ("framework", "modes"),
    [
        ("torch", ["eager", "aot_eager", "compiled_autograd", "export", "script"]),
        ("paddle", ["eager", "sot", "ast", "saved"]),
        ("mindspore", ["eager", "ast", "graph"]),
        ("jittor", ["eager", "fused"]),
    ],
)
def test_each_framework_gives_the_known_outcomes(project, framework, modes):
    comparisons.check(project, framework, "cases.py", *(f"--mode={mode}" for mode in modes))


def test_transformers_and_opacus(with_libraries):
    with_libraries.env["HOOKMATRIX_INSTALL"] = "."
    comparisons.check(with_libraries, "torch", "cases_libraries.py")


def test_from_a_wheel_init_and_the_example_give_the_table(with_libraries, tmp_path):
    example = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
    commands = re.search(r"```sh\n(.*?)```", PAGE, re.DOTALL)[1]
    table = re.search(r"```text\n(.*?)```", PAGE, re.DOTALL)[1]
    subprocess.run([*UV, "build", "--wheel", "--out-dir", tmp_path, ROOT], check=True)
    hookmatrix = installed(tmp_path / "env", *tmp_path.glob("*.whl"))
    with_libraries.write("tests/test_hooks.py", example)

    for command in commands.splitlines():
        output = with_libraries.run(*command.split()[1:], program=hookmatrix, env={"PYTHONPATH": None})

    assert len([line for line in example.splitlines() if line]) <= 15
    assert " ".join(table.split()) in " ".join(output.split())
