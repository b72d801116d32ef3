"""`hookmatrix list --github`: the job records that the workflows read."""

import json
import re

import pytest

from hookmatrix.cli import main
from hookmatrix.engines.containers.recipe import Recipe
from hookmatrix.matrix import load_cells
from hookmatrix.results.plan import read_plan
from hookmatrix.settings import Settings
from hookmatrix.system.platforms import Platform
from support import ROOT
from support.project import Project


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


@pytest.fixture
def jobs(capsys):
    def run(*arguments):
        assert main(["list", "--github", *arguments]) == 0
        (line,) = capsys.readouterr().out.splitlines()  # a step's output is one line
        return {job["name"]: job for job in json.loads(line)["include"]}

    return run


def test_each_cell_is_a_job_on_its_devices_runner(jobs):
    listed = jobs()

    assert len(listed) == 12
    assert listed["torch_cpu"]["runner"] == ["ubuntu-latest"]
    assert listed["torch_npu"]["runner"] == ["self-hosted", "linux", "ascend-910b"]
    assert {(job["engine"], job["container"], job["shard"]) for job in listed.values()} == {("docker", "", "")}
    assert (listed["torch_npu"]["platform"], listed["torch_cuda"]["platform"]) == ("linux/arm64", "linux/amd64")


def test_a_job_has_every_field_that_the_workflows_read(jobs):
    text = "".join(path.read_text() for path in (ROOT / ".github/workflows").glob("*.yml"))

    assert set() < set(re.findall(r"(?<!/)\bmatrix\.(?!ya?ml)(\w+)", text)) <= set(jobs()["torch_cpu"])


@pytest.mark.parametrize(("devices", "expected"), [("cpu,", {"cpu"}), ("cpu,CUDA, npu", {"cpu", "cuda", "npu"})])
def test_only_the_devices_that_are_switched_on_get_jobs(jobs, devices, expected):
    assert {job["device"] for job in jobs("--devices", devices).values()} == expected


def test_shards_are_jobs_of_one_planned_cell(project, jobs):
    project.matrix(torch_cpu={"shards": 2})
    listed = jobs("torch_cpu")

    assert {name: job["shard"] for name, job in listed.items()} == {
        "torch_cpu.1-of-2": "1/2",
        "torch_cpu.2-of-2": "2/2",
    }
    plan = project.write("plan.json", json.dumps({"include": list(listed.values())}))
    assert [planned.id for planned in read_plan(plan)] == ["torch_cpu"]


def test_an_experimental_cell_may_fail_unless_it_is_named(jobs):
    assert [name for name, job in jobs().items() if job["may_fail"]] == ["jittor_npu"]
    assert jobs("*_npu")["jittor_npu"]["may_fail"]
    assert not jobs("jittor_npu")["jittor_npu"]["may_fail"]


def test_the_nightly_moves_the_framework_and_its_plug_in_but_no_other_pin(jobs):
    packages = {name: job["packages"] for name, job in jobs().items()}

    assert all(packages.values())
    assert [packages[name] for name in ("torch_cpu", "torch_npu", "jittor_cpu")] == [
        "torch",
        "torch torch-npu",
        "jittor",
    ]


def test_the_host_engine_runs_in_the_cells_image_where_there_is_one(project, jobs):
    project.matrix(torch_npu={"runner_engine": "host"}, paddle_npu={"runner_engine": "host", "image": "v/p:{arch}"})
    (cell,) = (cell for cell in load_cells(Settings()) if cell.id == "torch_npu")
    pushed = Recipe.of(cell, Platform.parse("linux/arm64")).image("ghcr.io/acme")

    assert jobs("--registry", "ghcr.io/acme")["torch_npu"]["container"] == pushed
    assert jobs()["torch_npu"]["container"] == ""
    assert jobs()["paddle_npu"]["container"] == "v/p:aarch64"


@pytest.mark.parametrize(
    ("block", "arguments", "message"),
    [
        ({}, ["torch_npu", "--devices", "cpu"], "torch_npu was selected, but npu is not among --devices"),
        ({}, ["*_cuda", "--devices", "cpu"], "HOOKMATRIX_HARDWARE"),
        ({}, ["--devices", "cpu,true"], 'unknown device "true"'),
        ({}, ["--devices", ""], "the plan is empty"),
        ({"shards": 246}, [], "the plan has 257 jobs and GitHub allows 256"),
        ({"runner": []}, [], "torch_cpu has no runner labels"),
    ],
)
def test_a_plan_that_cannot_run_is_an_error_and_prints_nothing(project, capsys, block, arguments, message):
    project.matrix(torch_cpu=block)

    assert main(["list", "--github", *arguments]) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert not printed.out
