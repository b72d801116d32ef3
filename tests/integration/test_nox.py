import json
import re
import shlex
import sys

import pytest

from hookmatrix.matrix import load_cells
from hookmatrix.run.identity import RunId
from hookmatrix.sessions.invocation import Invocation
from hookmatrix.settings import Settings
from support import ROOT
from support.project import NOX

try:
    import tomllib
except ImportError:
    import tomli as tomllib


@pytest.fixture
def nox(project, tmp_path):
    """nox on a machine with no engine and no card."""
    project.env |= {"HOOKMATRIX_DEVICE_ROOT": tmp_path, "CUDA_VISIBLE_DEVICES": ""}
    return lambda *arguments, **options: project.run(*arguments, program=NOX, **options)


def test_every_cell_is_a_session_with_a_description_and_tags(nox, project):
    sessions = {each["session"]: each for each in json.loads(nox("--list", "--json"))}
    assert list(sessions) == [cell["id"] for cell in json.loads(project.run("list", "--json"))]
    assert len(sessions) == 12
    assert sessions["torch_npu"]["tags"] == ["torch", "npu"]
    assert sessions["torch_npu"]["description"].startswith("torch 2.")
    assert not (project.folder / "reports").exists()


def test_the_listing_follows_the_matrix(nox, project):
    nox("-l")
    project.matrix(paddle_cpu={"version": ["3.3.1", "3.2.2"]})
    assert "paddle_cpu-3.2.2" in nox("-l")
    project.matrix(paddle_cpu={"verison": "1"})
    assert 'matrix.yaml:1: unknown key "verison"' in nox("-l", code=2)


def test_a_mistake_in_the_matrix_stops_only_what_may_be_a_cell(nox, project):
    project.matrix(paddle_cpu={"verison": "1"})
    assert "* lint" in nox("-l", "-s", "lint")
    for selection in (["-s", "lint", "torch_cpu"], ["-k", "not npu"], ["-s", "report"]):
        assert 'unknown key "verison"' in nox(*selection, code=2)


SELECTIONS = [
    "",
    "-s torch_npu paddle_cpu lint",
    "--sessions=torch_npu",
    "-xe jittor_cpu",
    "-s torch_cpu -s torch_cuda",
    "-t cuda jittor",
    "-s torch_cpu -t npu",
    "-k 'torch and not cpu'",
    "-k spore -t cpu npu",
    "-s torch_cpu -k paddle",
    "-j2 -t cpu -- -k npu -s",
    "NOXSESSION=torch_cpu,torch_npu",
    "NOXSESSION=torch_cpu -s paddle_cpu",
]


@pytest.mark.parametrize("selection", SELECTIONS)
def test_the_cells_taken_as_selected_are_those_that_nox_selects(nox, monkeypatch, selection):
    arguments = shlex.split(selection)
    if selection.startswith("NOXSESSION="):
        monkeypatch.setenv(*arguments.pop(0).split("="))
    cells = load_cells(Settings(matrix=ROOT / "matrix.yaml"))

    by_nox = {each["session"] for each in json.loads(nox("--list", "--json", *arguments))}

    ours = {cell.id for cell in cells if Invocation.parse(arguments, RunId.new()).selects(cell)}
    assert set() < ours == by_nox & {cell.id for cell in cells}


def test_importing_the_noxfile_changes_no_folder_and_no_signal(project):
    script = """if True:
        import os, runpy, signal, sys
        state = lambda: (os.getcwd(), signal.getsignal(signal.SIGTERM))
        before = state()
        runpy.run_path(sys.argv[1])
        assert state() == before
    """
    project.run("-c", script, ROOT / "noxfile.py", program=[sys.executable], env={"_HOOKMATRIX_FOLDER": "/"})


@pytest.mark.parametrize("selection", ["-s torch_npu", "-xs torch_npu", "-t npu -j2", "-k npu"])
def test_a_selected_cell_without_its_card_fails_and_says_what_to_do(nox, project, selection):
    output = nox(*selection.split(), code=1)
    assert "no Ascend NPU was found" in output
    assert "torch_cpu runs the same cases without one" in output
    assert project.cell("torch_npu")["status"] == "not-run"
    assert project.results()["exit_code"] == 3


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_bare_nox_lists_absent_devices_as_not_run_and_ends_with_the_table(nox, project, jobs):
    project.matrix()
    matrix = json.loads((project.folder / "matrix.yaml").read_text())
    project.write(
        "matrix.yaml", json.dumps(matrix | {"exclude": [{"framework": f} for f in ("torch", "mindspore", "jittor")]})
    )
    project.suite("def test_it(): pass\ndef test_other(): assert 0")

    output = nox("-j", jobs, "--", "-k", "not other")

    statuses = {cell["id"]: cell["status"] for cell in project.results()["cells"]}
    assert statuses == {"paddle_cpu": "passed", "paddle_cuda": "not-run", "paddle_npu": "not-run"}
    assert len({cell["run"] for cell in project.results()["cells"]}) == 1
    assert re.search(
        r"paddle_npu +not-run.*\n\nAll as expected, in a partial run. Report: reports/index.html\n$", output
    )


def test_a_run_in_which_no_cell_ran_fails(nox, project):
    project.write("matrix.yaml", "{schema: 1, devices: [cuda, npu], frameworks: {torch: {packages: torch}}}")
    assert "No cell ran" in nox("-j2", code=1)


def test_a_bare_nox_installs_what_the_project_needs():
    block = re.search(r"(?s)# /// script\n(.*?)# ///", (ROOT / "noxfile.py").read_text())[1]
    script = tomllib.loads(re.sub(r"(?m)^#", "", block))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert sorted(script["dependencies"]) == sorted(project["dependencies"] + project["optional-dependencies"]["nox"])
