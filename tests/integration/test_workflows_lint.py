"""actionlint, zizmor and shellcheck, on our workflows and on the one that `hookmatrix init` writes."""

import shutil
import subprocess

import pytest
from ruamel.yaml import YAML

from support import ROOT

WORKFLOWS = sorted((ROOT / ".github/workflows").glob("*.yml"))
REMEDIES = {
    "actionlint": 'eval "$(.ci/workflow-tools)"',
    "shellcheck": "apt-get install shellcheck",
    "zizmor": "run the tests with `nox -s tests`",
}
TOOL = f"acme/hookmatrix@{'0123456789' * 4}"


def require(program):
    if not shutil.which(program):
        pytest.skip(f"needs {program}: {REMEDIES[program]}")


def lint(program, *arguments, cwd):
    require(program)
    done = subprocess.run([program, *arguments], cwd=cwd, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(params=["ours", "init"])
def repository(request, project):
    if request.param == "ours":
        return ROOT
    project.run("init", "--tool", TOOL)
    return project.folder


def test_actionlint_passes(repository):
    require("shellcheck")  # without it, actionlint passes over the scripts in silence
    lint("actionlint", *(repository / ".github/workflows").glob("*.yml"), cwd=repository)


def test_zizmor_passes(repository):
    lint("zizmor", "--offline", "--strict-collection", ".github", cwd=repository)


def test_shellcheck_passes():
    lint("shellcheck", *ROOT.glob(".ci/*"), ".github/scripts/registry-login", "scripts/setup-runner", cwd=ROOT)


def test_what_init_writes_fits_the_reusable_workflow(project):
    """actionlint checks inputs and secrets only against a workflow of the same repository."""
    project.run("init", "--tool", TOOL)
    caller = project.folder / ".github/workflows/hookmatrix.yml"
    remote = "uses: " + TOOL.replace("@", "/.github/workflows/matrix.yml@")
    text = caller.read_text()
    assert remote in text
    text = text.replace(remote, "uses: ./.github/workflows/matrix.yml")
    caller.write_text(text.replace("# wheel-artifact:", "wheel-artifact:"))
    shutil.copy(ROOT / ".github/workflows/matrix.yml", caller.parent)
    (project.folder / ".git").mkdir()

    lint("actionlint", cwd=project.folder)


@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: path.name)
def test_every_job_has_a_time_limit_and_its_own_permissions_and_splices_nothing_into_a_shell(path):
    workflow = YAML(typ="safe").load(path)

    assert workflow["permissions"] == {}
    for job in workflow["jobs"].values():
        assert "permissions" in job
        assert "timeout-minutes" in job or "uses" in job
        assert not [step for step in job.get("steps", ()) if "${{" in step.get("run", "")]


def test_the_manual_lists_every_input():
    inputs = YAML(typ="safe").load(ROOT / ".github/workflows/matrix.yml")["on"]["workflow_call"]["inputs"]
    manual = (ROOT / "docs/github.md").read_text()

    assert [name for name in inputs if f"| `{name}` |" not in manual] == []
