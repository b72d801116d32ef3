"""`hookmatrix init`, in another repository."""

import json
import subprocess

import pytest
from ruamel.yaml import YAML

from hookmatrix.matrix import load_cells
from hookmatrix.settings import Settings
from support import ROOT

WORKFLOW = ".github/workflows/hookmatrix.yml"
COMMIT = "0123456789" * 4


def workflow(project):
    return YAML(typ="safe").load(project.folder / WORKFLOW)


def tool(project):
    job = workflow(project)["jobs"]["hooks"]
    assert job["uses"] == job["with"]["tool"].replace("@", "/.github/workflows/matrix.yml@")
    return job["with"]["tool"]


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True).strip()


def installed_from(project, record):
    """Put an installer's record of hookmatrix ahead of the real one."""
    folder = "../site/hookmatrix-0.1.0.dist-info"
    project.write(f"{folder}/METADATA", "Name: hookmatrix\nVersion: 0.1.0\n")
    site = project.write(f"{folder}/direct_url.json", json.dumps(record)).parents[1]
    project.env["PYTHONPATH"] = f"{site}:{ROOT / 'src'}"


def test_it_writes_the_default_matrix_and_a_workflow(project):
    built_in = project.run("list", "--json")

    output = project.run("init", "--tool", "acme/hook.matrix@release/1.0")

    assert f"wrote matrix.yaml\nwrote {WORKFLOW}\n" in output
    assert (project.folder / "matrix.yaml").read_text().endswith((ROOT / "matrix.yaml").read_text())
    assert project.run("list", "--json") == built_in
    assert tool(project) == "acme/hook.matrix@release/1.0"


def test_pushes_to_the_repositorys_default_branch_run_it(project):
    git(project.folder, "init", "-b", "add-hookmatrix")
    git(project.folder, "symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/develop")

    project.run("init", "--tool", "acme/hookmatrix@v1")

    assert workflow(project)["on"]["push"] == {"branches": ["develop"]}


def test_it_never_overwrites(project):
    path = project.write(WORKFLOW, "mine")

    assert f"kept {WORKFLOW}" in project.run("init", "--tool", "acme/hookmatrix@v1")
    written = (project.folder / "matrix.yaml").read_text()
    assert "nothing to add" in project.run("init", "--tool", "acme/hookmatrix@v2")
    assert (path.read_text(), (project.folder / "matrix.yaml").read_text()) == ("mine", written)


@pytest.mark.parametrize("text", ["", "acme/hookmatrix", "hookmatrix@v1", "https://github.com/a/b@v1", "a/b@v1\nx: y"])
def test_a_bad_tool_writes_nothing(project, text):
    assert "--tool takes OWNER/REPO@REF" in project.run("init", "--tool", text, code=2)
    assert not list(project.folder.iterdir())


@pytest.mark.parametrize(
    ("record", "ref"),
    [
        ({"url": "https://github.com/acme/hookmatrix.git", "vcs_info": {"commit_id": COMMIT}}, COMMIT),
        ({"url": "ssh://git@github.com/acme/hookmatrix", "vcs_info": {"commit_id": COMMIT}}, COMMIT),
        ({"url": "https://github.com/acme/hookmatrix/archive/refs/tags/v1.2.tar.gz", "archive_info": {}}, "v1.2"),
    ],
)
def test_the_tool_defaults_to_where_it_was_installed_from(project, record, ref):
    installed_from(project, record)

    project.run("init")

    assert tool(project) == f"acme/hookmatrix@{ref}"


@pytest.mark.parametrize("url", ["git@github.com:acme/hookmatrix.git", "https://me:s3cret@github.com/acme/hookmatrix"])
def test_the_tool_defaults_to_the_checkouts_remote_and_commit(project, tmp_path, url):
    (checkout := tmp_path / "a clone").mkdir()
    git(checkout, "init", "-b", "main")
    git(checkout, "commit", "--allow-empty", "-m", "Start")
    git(checkout, "remote", "add", "another", "https://github.com/someone/else")
    git(checkout, "remote", "add", "origin", url)
    installed_from(project, {"url": checkout.as_uri(), "dir_info": {"editable": True}})

    project.run("init")

    assert tool(project) == f"acme/hookmatrix@{git(checkout, 'rev-parse', 'HEAD')}"


@pytest.mark.parametrize(
    "record",
    [
        {"url": "file:///dist/hookmatrix-0.1.0-py3-none-any.whl", "archive_info": {}},
        {"url": "https://git.example/github.com/acme/hookmatrix", "vcs_info": {"commit_id": COMMIT}},
        {"url": "file:///gone", "dir_info": {}},
    ],
)
def test_it_writes_only_the_matrix_when_nothing_leads_to_github(project, record):
    installed_from(project, record)

    assert "name the repository with --tool OWNER/REPO@REF" in project.run("init")
    assert [path.name for path in project.folder.iterdir()] == ["matrix.yaml"]


@pytest.mark.parametrize(
    ("arguments", "cells"),
    [
        ("--frameworks torch --devices cpu", "torch_cpu"),
        ("--frameworks MindSpore --devices cpu", "mindspore_cpu"),
        ("--frameworks jittor,paddle --devices npu,cuda", "paddle_cuda paddle_npu jittor_cuda jittor_npu"),
    ],
)
def test_chosen_frameworks_and_devices_keep_their_built_in_cells(project, arguments, cells):
    built_in = [cell for cell in load_cells(Settings(matrix=ROOT / "matrix.yaml")) if cell.id in cells.split()]

    project.run("init", "--no-workflow", *arguments.split())

    assert [cell.id for cell in built_in] == cells.split()
    assert load_cells(Settings(matrix=project.folder / "matrix.yaml")) == built_in
    assert [path.name for path in project.folder.iterdir()] == ["matrix.yaml"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--devices", "cuad"], 'did you mean "cuda"?'),
        (["--frameworks", ","], "--frameworks is empty"),
        (["--no-workflow", "--tool", "a/b@v1"], "--tool is for the workflow"),
    ],
)
def test_a_bad_choice_writes_nothing(project, arguments, message):
    assert message in project.run("init", *arguments, code=2)
    assert not list(project.folder.iterdir())
