"""Virtual environments, with the real Paddle: the one framework that installs in seconds from any mirror."""

import json
import math
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT
from support.images import light_matrix
from support.installing import installed
from support.processes import marked_processes
from support.project import wait_for
from support.servers import PASSWORD
from support.wheels import fault_wheel

FEW = ("--", "--mode", "eager", "-k", "two_hooks_both_run")


def test_a_wheel_runs_a_cell_in_an_empty_folder_and_says_that_no_engine_answers(project, from_wheel):
    plain = {"LANG": "C", "LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    cases = ("--", "--mode", "eager", "-k", "two_hooks_both_run or post_accumulate")
    output = project.run("run", "paddle_cpu", "--out", "résultats 1", *cases, program=from_wheel, env=plain)

    assert "so cells run in virtual environments" in " ".join(output.split())
    cell = project.cell(out="résultats 1")
    assert (cell["engine"], cell["status"], cell["partial"]) == ("venv", "passed", True)
    assert {"pass", "differs", "unsupported"} <= {case["outcome"] for case in cell["cases"]}
    files = {str(path.relative_to(project.folder / "résultats 1")) for path in project.folder.rglob("*.*")}
    assert files == {"junit.xml", "results.json", "index.html", "summary.md"} | {
        f"paddle_cpu/{name}" for name in ("junit.xml", "results.json", "log.txt")
    }


def test_a_git_address_installs_too(project, tmp_path):
    clone = tmp_path / "clone"
    for name in ("docker", "src", "tests/hooks", "tests/libraries"):
        shutil.copytree(ROOT / name, clone / name)
    for name in (".gitignore", "README.md", "matrix.yaml", "pyproject.toml"):
        shutil.copy(ROOT / name, clone)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "all"]):
        subprocess.run(["git", *arguments], cwd=clone, check=True)

    project.run("run", "paddle_cpu", *FEW, program=installed(tmp_path / "env", f"git+{clone.as_uri()}"))

    assert "pass" in project.outcomes().values()


def test_red_then_proposed_expectations_then_green_then_red_again_on_a_new_fault(project, from_wheel):
    def fault(version, times):
        code = f"""
            register = paddle.nn.Layer.register_forward_post_hook
            paddle.nn.Layer.register_forward_post_hook = lambda layer, hook, **options: [
                register(layer, lambda *args: hook(*args), **options) for _ in range({times})
            ][0]
        """
        return ("--install", fault_wheel(project.folder / "dist", "paddle", code, version))

    project.run("run", "paddle_cpu", *fault("1", times=2), *FEW, program=from_wheel, code=1)
    assert "wrote expectations/paddle-01.toml" in project.run("propose", "reports", program=from_wheel)
    project.matrix(paddle_cpu={"expectations": "expectations"})

    project.run("run", "paddle_cpu", *fault("1", times=2), *FEW, program=from_wheel)
    assert project.outcomes()["two_hooks_both_run[forward]"] == "differs"
    project.run("run", "paddle_cpu", *fault("2", times=3), *FEW, program=from_wheel, code=1)
    assert project.outcomes()["two_hooks_both_run[forward]"] == "fail"
    assert "the same failure came back" in project.run("repro", "reports", program=from_wheel, code=1)
    project.run("run", "paddle_cpu", *FEW, program=from_wheel, code=1)
    assert project.outcomes()["two_hooks_both_run[forward]"] == "fixed"


def test_diff_shows_a_real_change_between_two_releases(project):
    project.matrix(paddle_cpu={"version": ["3.3.1", "3.2.2"], "modes": "eager"})
    project.run("run", "paddle_cpu*", "--", "-k", "prepend or two_hooks_both_run")
    assert project.cell("paddle_cpu")["modes_not_run"] == ["sot", "ast", "saved"]

    changes = json.loads(project.run("diff", "reports/paddle_cpu-3.2.2", "reports/paddle_cpu", "--format=json"))

    assert any(re.fullmatch(r".*prepend.*\[forward\]", fix["id"]) and fix["new"] == "pass" for fix in changes["fixes"])
    assert {"cell": "paddle_cpu", "package": "paddlepaddle", "old": "3.2.2", "new": "3.3.1"} in changes["packages"]


def test_a_missing_system_need_is_named_before_anything_is_installed(project, tmp_path):
    (tmp_path / "bin").mkdir()
    bare = {"PATH": tmp_path / "bin", "HOOKMATRIX_CACHE_DIR": tmp_path / "cache"}

    output = project.run("run", "jittor_cpu", env=bare, code=3)

    assert "this machine lacks g++" in output
    assert "apt-get install g++" in output
    assert not (tmp_path / "cache/venvs").exists()


def test_a_named_engine_never_falls_back(project):
    assert "the engine does not answer" in project.run("run", "paddle_cpu", "--engine", "docker", code=3)


def test_a_cell_without_wheels_for_this_platform_is_not_run(project):
    project.matrix(paddle_cpu={"platforms": "macos/amd64" if sys.platform == "linux" else "linux/amd64"})
    assert "No cell ran" in project.run("run", "paddle_*", code=3)
    assert project.cell("paddle_cpu")["status"] == "not-run"
    assert project.cell("paddle_cpu")["reason"].startswith("no wheels for")


@pytest.fixture
def light(project, mirror, tmp_path):
    light_matrix(project, "mirrored")
    project.env |= {"PIP_EXTRA_INDEX_URL": f"{mirror.url}/simple", "HOOKMATRIX_CACHE_DIR": tmp_path / "my caché"}
    return project


def test_an_environment_is_built_once_and_again_when_damaged_and_pruned_when_outdated(light):
    runs = [light.start("build") for _ in range(2)]
    outputs = [run.communicate()[0] for run in runs]
    assert sorted("] building" in output for output in outputs) == [False, True], outputs
    assert PASSWORD not in "".join(outputs)

    (module,) = light.env["HOOKMATRIX_CACHE_DIR"].rglob("mirrored.py")
    module.unlink()
    assert "mirrored.py is gone" in light.run("build")
    assert module.exists()

    assert "Freed 0 bytes" in light.run("clean")
    light_matrix(light)
    assert "would remove environment" in light.run("clean", "--dry-run")
    assert module.exists()
    light.run("clean")
    assert not module.exists()


def test_an_interrupted_install_is_not_taken_for_a_whole_one(light, mirror):
    mirror.outages = math.inf
    build = light.start("build")
    wait_for(lambda: mirror.requests)
    build.terminate()
    assert build.wait(5) == 130

    mirror.outages = 2
    assert "] building" in light.run("build")
    assert list(light.env["HOOKMATRIX_CACHE_DIR"].rglob("mirrored.py"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_no_process_outlives_the_run(project, tmp_path, number):
    note = tmp_path / "worker"
    project.suite(f"import os, time\ndef test_it(): open('{note}', 'w').write(str(os.getpid())); time.sleep(600)")
    run = project.start("run", "paddle_cpu")
    worker = int(wait_for(lambda: note.exists() and note.read_text(), seconds=600))

    run.send_signal(number)
    run.wait(5)

    wait_for(lambda: not _lives(worker), seconds=5)
    assert project.cell()["status"] == ("error" if number == signal.SIGTERM else "missing")


def test_a_hanging_worker_does_not_outlive_its_killed_supervisor(project, tmp_path):
    note = tmp_path / "supervisor"
    # The sum never lets go of the interpreter's lock, so no thread of the worker's own could end it.
    project.suite(f"import os\ndef test_it(): open('{note}', 'w').write(str(os.getppid())); sum(range(10**15))")
    run = project.start("run", "paddle_cpu", env={"MARK": note})

    os.kill(int(wait_for(lambda: note.exists() and note.read_text(), seconds=600)), signal.SIGKILL)

    assert run.wait(30) == 3
    wait_for(lambda: not marked_processes(str(note)), seconds=5)
    assert "killed by SIGKILL" in project.cell()["reason"]


def _lives(pid):
    try:
        os.kill(pid, 0)
        return not Path(f"/proc/{pid}/stat").exists() or Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except (ProcessLookupError, FileNotFoundError):
        return False
