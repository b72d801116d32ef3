"""The real workflows under act. GitHub and four actions are stand-ins; nox, the engine and the cells are real."""

import json
import re
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from support import ROOT
from support.project import HOOKMATRIX, user_environment

ACTIONS = Path(__file__).with_name("actions")
TOOL, ADOPTER = "acme/hookmatrix", "acme/framework"
CELLS = {"torch_cpu", "paddle_cpu"}
SUITE = """\
import os


def test_runs_in_a_container():
    assert os.path.exists("/.dockerenv")


def test_is_not_root():
    assert os.getuid()


def test_left_out_by_the_arguments():
    raise AssertionError
"""
CASES = ["test_is_not_root", "test_runs_in_a_container"]
INPUTS = {"cells": "torch_cpu paddle_cpu", "suite": "small", "pytest-args": "-k 'not left_out'"}


@dataclass
class Run:
    code: int
    jobs: dict
    log: str
    artifacts: Path

    @property
    def report(self):
        return self.artifacts / "hookmatrix-report"

    @property
    def cells(self):
        return {cell["id"]: cell for cell in json.loads((self.report / "results.json").read_bytes())["cells"]}

    @property
    def statuses(self):
        return {name: cell["status"] for name, cell in self.cells.items()}

    def cases(self, cell):
        return sorted(case["id"].rpartition("::")[2] for case in self.cells[cell]["cases"])

    def require_red(self):
        assert self.jobs["merge"] == "failure", self.log
        assert self.code != 0


@dataclass
class GitHub:
    folder: Path
    tool: Path
    env: dict
    labels: list = field(default_factory=lambda: ["ubuntu-latest"])

    def __post_init__(self):
        (self.folder / "artifacts").mkdir()
        (self.folder / "repositories/acme").mkdir(parents=True)
        (self.folder / "repositories" / TOOL).symlink_to(self.tool)

    def adopt(self, inputs, **keys):
        """Another repository, with what `hookmatrix init` writes, these inputs, and these keys for CPU cells."""
        folder = self.folder / "repositories" / ADOPTER
        shutil.copytree(self.tool / "small", folder / "tests")
        inputs = {name: value for name, value in inputs.items() if name != "suite"}  # `init` finds it
        subprocess.run([*HOOKMATRIX, "init", "--tool", f"{TOOL}@main"], cwd=folder, check=True, capture_output=True)
        lines = "".join(f"      {name}: {json.dumps(value)}\n" for name, value in inputs.items())
        replace(folder / ".github/workflows/hookmatrix.yml", "      cells: ${{ inputs.cells || '' }}\n", lines)
        block = "\n    ".join(f"{key}: {value}" for key, value in ({"runner": "ubuntu-latest"} | keys).items())
        replace(folder / "matrix.yaml", "runner: [ubuntu-latest]", block)
        commit(folder, ADOPTER)

    def act(self, repository, workflow, event, payload=None, *, variables=None, **env):
        """A job that asks for none of `labels` has no runner, and is lost."""
        (self.folder / "event.json").write_text(json.dumps(payload or {}))
        reusable = (ROOT / ".github/workflows/matrix.yml").read_text()
        pins = set(re.findall(r"uses: actions/([\w-]+)[\w/]*@(\w+)", reusable))
        local = [f"actions/{name}@{pin}={ACTIONS / name}" for name, pin in pins] + [f"{TOOL}@main={self.tool}"]
        command = [
            *("act", event, "--json", f"--workflows=.github/workflows/{workflow}"),
            *(f"--eventpath={self.folder}/event.json", f"--action-cache-path={self.folder}/act"),
            *(f"--platform={label}=-self-hosted" for label in self.labels),
            *("--secret=GITHUB_TOKEN=none", "--container-daemon-socket=-"),
            *("--action-offline-mode", "--no-skip-checkout", "--no-cache-server"),
            *("--cache-server-addr=127.0.0.1", "--artifact-server-addr=127.0.0.1"),
            *(f"--local-repository={entry}" for entry in local),
            *(f"--var={name}={value}" for name, value in (variables or {}).items()),
            *(f"--env={name}={value}" for name, value in ({"STAND_IN": self.folder} | env).items()),
        ]
        done = subprocess.run(
            command,
            cwd=self.folder / "repositories" / repository,
            env=user_environment() | self.env | {"ACT_DISABLE_VERSION_CHECK": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=1800,
        )
        lines = [json.loads(line) if line.startswith("{") else {"msg": line} for line in done.stdout.splitlines()]
        jobs = {line["matrix"].get("name", line["jobID"]): line["jobResult"] for line in lines if "jobResult" in line}
        log = "\n".join(f"{line.get('job', '')}| {line['msg'].rstrip()}" for line in lines if is_output(line))
        return Run(done.returncode, jobs, log, self.folder / "artifacts")


def is_output(line):
    """What a step printed, or act's word of a failure; not act's echo of a script, which holds every message."""
    return line.get("raw_output") or "command" in line or line.get("level") != "info"


def replace(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def commit(folder, repository):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    remote = ["remote", "add", "origin", f"https://github.com/{repository}"]
    for arguments in (["init", "-b", "main"], remote, ["add", "."], [*identity, "commit", "-m", "Start"]):
        subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True)


@pytest.fixture(scope="module")
def tool(tmp_path_factory):
    """A copy of this repository, with a small suite."""
    if not shutil.which("act"):
        pytest.skip('needs act: eval "$(.ci/workflow-tools)"')
    folder = tmp_path_factory.mktemp("tool")
    for name in (".github", "docker", "examples", "scripts", "src", "tests/hooks", "tests/libraries"):
        shutil.copytree(ROOT / name, folder / name, symlinks=True)
    for name in (".gitignore", "README.md", "matrix.yaml", "noxfile.py", "pyproject.toml"):
        shutil.copy(ROOT / name, folder)
    (folder / "small").mkdir()
    (folder / "small/test_small.py").write_text(SUITE)
    # act does not say what kind of runner it is.
    replace(folder / ".github/workflows/matrix.yml", "runner.environment == 'github-hosted'", "env.HOSTED == 'true'")
    # No runner takes the relay's cell, which would fetch and build PyTorch.
    replace(folder / "examples/relay/matrix.yaml", "  cpu:", "  npu:")
    replace(folder / "examples/relay/matrix.yaml", "ubuntu-latest", "offline")
    commit(folder, TOOL)
    return folder


@pytest.fixture
def github(tmp_path, tool, testbed):
    return GitHub(tmp_path, tool, testbed)


@pytest.fixture(scope="module")
def green(tmp_path_factory, tool, testbed):
    github = GitHub(tmp_path_factory.mktemp("green"), tool, testbed)
    return github.act(TOOL, "hooks.yml", "workflow_dispatch", {"inputs": INPUTS})


def test_two_cells_are_planned_run_in_containers_and_merged(green):
    assert green.jobs == dict.fromkeys(["plan", *CELLS, "merge"], "success"), green.log
    assert green.code == 0
    assert green.statuses == dict.fromkeys(CELLS, "passed")
    for name in CELLS:
        assert green.cases(name) == CASES
        assert (green.report / name / "log.txt").stat().st_size
    assert "CPU cells only: the repository variable HOOKMATRIX_HARDWARE is not set" in green.log


def test_the_report_can_be_read_as_the_zip_that_github_serves(green, project):
    archive = shutil.make_archive(project.folder / "hookmatrix-report", "zip", green.report)

    project.run("merge", archive)

    assert {cell["id"]: cell["status"] for cell in project.results()["cells"]} == dict.fromkeys(CELLS, "passed")


def test_a_withheld_result_is_missing_and_red_though_an_earlier_attempt_had_it(github, green):
    shutil.copytree(green.artifacts, github.folder / "artifacts", dirs_exist_ok=True)
    github.adopt(INPUTS)
    run = github.act(ADOPTER, "hookmatrix.yml", "push", WITHHOLD="paddle_cpu", GITHUB_RUN_ATTEMPT=2)

    run.require_red()
    assert {run.jobs[name] for name in CELLS} == {"success"}
    assert run.statuses == {"torch_cpu": "passed", "paddle_cpu": "missing"}


def test_a_lost_job_is_red_though_green_results_of_its_own_remain(github, green):
    shutil.copytree(green.artifacts, github.folder / "artifacts", dirs_exist_ok=True)
    github.adopt(INPUTS, runner="offline", suite="tests")  # the very files that the green run had
    run = github.act(ADOPTER, "hookmatrix.yml", "push")

    run.require_red()
    assert run.statuses == dict.fromkeys(CELLS, "passed")
    assert "Not every cell's job succeeded" in run.log


def test_a_failed_plan_is_red_and_the_input_never_meets_a_shell(github):
    marker = github.folder / "marker"
    run = github.act(TOOL, "hooks.yml", "workflow_dispatch", {"inputs": {"cells": f"torch_cup $(touch {marker})"}})

    run.require_red()
    assert run.jobs["plan"] == "failure"
    assert 'no cell matches "torch_cup"; did you mean "torch_cpu"' in run.log
    assert "There is no plan" in run.log
    assert not marker.exists()


def pull_request(head):
    return {
        "pull_request": {"number": 1, "head": {"ref": "main", "repo": {"full_name": head}}, "base": {"ref": "main"}}
    }


def test_the_variable_switches_hardware_on_for_the_repositorys_own_pull_request(github):
    github.adopt({"cells": "paddle_*"}, runner="offline")
    variables = {"HOOKMATRIX_HARDWARE": "npu"}
    run = github.act(ADOPTER, "hookmatrix.yml", "pull_request", pull_request(ADOPTER), variables=variables)

    run.require_red()
    assert run.statuses == {"paddle_cpu": "missing", "paddle_npu": "missing"}


@pytest.fixture(scope="module")
def from_a_fork(tmp_path_factory, tool, testbed):
    """Its matrix sends CPU cells to a self-hosted runner in two shards, and one shard's job fails after the upload."""
    github = GitHub(tmp_path_factory.mktemp("fork"), tool, testbed)
    github.adopt(INPUTS | {"cells": "paddle_*"}, runner="self-hosted", shards=2)
    options = {"variables": {"HOOKMATRIX_HARDWARE": "cuda,npu"}, "FAIL_AFTER": "1-of-2"}
    return github.act(ADOPTER, "hookmatrix.yml", "pull_request", pull_request("stranger/framework"), **options)


def test_a_fork_gets_only_cpu_cells_and_only_hosted_runners(from_a_fork):
    assert from_a_fork.statuses == {"paddle_cpu": "passed"}, from_a_fork.log
    assert "hardware never runs for a pull request from a fork" in from_a_fork.log


def test_shards_merge_into_one_cell_and_keep_their_logs(from_a_fork):
    assert from_a_fork.cases("paddle_cpu") == CASES
    logs = sorted(path.parent.name for path in from_a_fork.report.glob("*/log.txt"))
    assert logs == ["paddle_cpu.1-of-2", "paddle_cpu.2-of-2"]


def test_a_job_that_fails_after_green_results_is_red(from_a_fork):
    from_a_fork.require_red()
    assert from_a_fork.jobs["paddle_cpu.1-of-2"] == "failure"
    assert from_a_fork.statuses == {"paddle_cpu": "passed"}
    assert "Not every cell's job succeeded (failure)" in from_a_fork.log


def test_the_nightly_is_red_on_a_runner_that_lacks_its_card(github):
    options = {"variables": {"HOOKMATRIX_HARDWARE": "npu"}, "HOOKMATRIX_DEVICE_ROOT": github.folder}
    github.labels.append("ascend-910b")
    run = github.act(TOOL, "nightly.yml", "workflow_dispatch", {"inputs": {"cells": "torch_npu"}}, **options)

    run.require_red()
    assert run.jobs["torch_npu"] == "failure"
    assert "no Ascend NPU was found" in run.cells["torch_npu"]["reason"]


def test_a_wheel_of_the_artifact_reaches_the_cell(github):
    """A broken one, so that the cell must fail on it."""
    (github.folder / "artifacts/wheel").mkdir()
    (github.folder / "artifacts/wheel/own-1.0-py3-none-any.whl").write_text("not a zip")
    github.adopt(INPUTS | {"cells": "paddle_cpu", "wheel-artifact": "wheel"}, runner_engine="host")
    run = github.act(ADOPTER, "hookmatrix.yml", "push")

    run.require_red()
    assert run.statuses == {"paddle_cpu": "error"}
    assert "own-1.0-py3-none-any.whl" in run.cells["paddle_cpu"]["reason"]


def test_caches_are_saved_only_when_they_have_changed(github):
    github.adopt(INPUTS | {"cells": "paddle_cpu"})

    first = github.act(ADOPTER, "hookmatrix.yml", "push", HOSTED="true")
    second = github.act(ADOPTER, "hookmatrix.yml", "push", HOSTED="true")

    assert (first.code, second.code) == (0, 0), first.log + second.log
    assert "saved the entry" in first.log
    assert "restoring the compile caches" in second.log
    assert "saved the entry" not in second.log


def relayed(github, event_type, **sent):
    payload = {"repository": {"full_name": "pytorch/pytorch"}, **sent}
    event = {"action": event_type, "client_payload": {"event_type": event_type, "payload": payload}}
    return github.act(TOOL, "relay.yml", "repository_dispatch", event, variables={"HOOKMATRIX_HARDWARE": "npu"})


def test_a_relayed_push_to_main_is_planned_on_hardware_with_its_commit(github):
    run = relayed(github, "push", ref="refs/heads/main", after="a" * 40)

    run.require_red()
    assert run.statuses == {"torch_npu": "missing"}
    (job,) = json.loads((run.report / "plan.json").read_text())["include"]
    assert f"pytorch/pytorch@{'a' * 40}" in job["terms"]["installs"]


def test_a_relayed_pull_request_gets_no_hardware(github):
    run = relayed(github, "pull_request", action="opened", pull_request={"number": 1, "head": {"sha": "a" * 40}})

    assert run.jobs["plan"] == "failure", run.log
    assert "hardware never runs for a pull request from a fork" in run.log
