"""`hookmatrix watch` beside transformers, peft, coverage, a profiler, torchrun and multiprocessing."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from support import ROOT
from support.installing import UV
from support.project import Project
from support.watching import PROGRAMS, python_with, watch_each

WITH_TRANSFORMERS = [path for path in sorted(PROGRAMS.glob("torch/faulty/*.py")) if "transformers" in path.read_text()]
PEFT = PROGRAMS / "torch/faulty/peft_after_an_error.py"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """The CPU cell's torch with the libraries beside it, or the interpreter in HOOKMATRIX_TEST_LIBRARIES_PYTHON."""
    if chosen := os.environ.get("HOOKMATRIX_TEST_LIBRARIES_PYTHON"):
        return chosen
    folder = tmp_path_factory.mktemp("libraries")
    cell = python_with("torch")
    script = "import site; print(site.getsitepackages()[0])"
    subprocess.run([cell, "-m", "venv", "--without-pip", folder], check=True)
    python = str(folder / "bin/python")
    own, cells = (subprocess.check_output([each, "-c", script], text=True).strip() for each in (python, cell))
    Path(own, "cell.pth").write_text(cells)
    (folder / "without.txt").write_text("torch")
    pins = ROOT / "tests/libraries/requirements/torch.txt"
    install = [*UV, "pip", "install", "--python", python, "--constraints", pins, "--excludes", folder / "without.txt"]
    subprocess.run([*install, "peft", "transformers", "coverage"], check=True)
    return python


@pytest.fixture(scope="module")
def watched(python, tmp_path_factory):
    return watch_each(python, WITH_TRANSFORMERS, tmp_path_factory.mktemp("programs"), "torch peft")


@pytest.mark.parametrize("program", sorted(set(WITH_TRANSFORMERS) - {PEFT}), ids=lambda path: path.stem)
def test_a_fault_is_reported_at_its_line(watched, program):
    watched[program].check_fault()


def test_pefts_fault_is_reported_inside_peft(watched):
    (finding,) = watched[PEFT].findings

    assert finding["kind"] == "left-behind"
    assert finding["file"].endswith("peft/tuners/lora/model.py")
    assert finding["user_line"] in watched[PEFT].marked("one bad request")


def test_it_works_beside_coverage(python, tmp_path):
    project = Project(tmp_path)
    program = PROGRAMS / "torch/faulty/errors_skip_the_removal.py"
    coverage = ["-m", "coverage", "run", f"--include={program}", program]

    project.run("watch", "--python", python, "--json=report.json", *coverage, code=1)

    assert len(json.loads((tmp_path / "report.json").read_text())["findings"]) == program.read_text().count("FAULT")
    covered = project.run("-m", "coverage", "report", "--format=total", program=[python])
    assert 70 < int(covered) < 100  # the removals are skipped


RANKS = """
    import os, torch

    torch.distributed.init_process_group("gloo")
    layer = torch.nn.Linear(1, 1)
    layer.register_forward_hook(lambda module, args, output: None)
    layer.weight.register_hook(lambda grad: None)
    torch.nn.parallel.DistributedDataParallel(layer)(torch.ones(1)).backward()
    if os.environ["RANK"] == "1":
        layer.forward(torch.ones(1))
    torch.distributed.destroy_process_group()
"""


def test_the_ranks_of_torchrun_give_one_report(tmp_path):
    project = Project(tmp_path, {"GLOO_SOCKET_IFNAME": "lo"})
    project.write("ranks.py", RANKS)
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]

    project.run("watch", "--python", python_with("torch"), "--json=report.json", *torchrun, "ranks.py", code=1)

    report = json.loads((tmp_path / "report.json").read_text())
    assert [(row["line"], row["registered"], row["calls"]) for row in report["hooks"]] == [(6, 2, 2), (7, 2, 2)]
    assert [(each["line"], each["at_line"]) for each in report["findings"]] == [(6, 10)]


def test_a_profiler_never_hides_a_bypass_behind_a_pass(tmp_path):
    """Before Python 3.12 it takes the watcher's place."""
    project = Project(tmp_path)
    python = python_with("torch")
    hooked = "import cProfile, torch\nlayer = torch.nn.Identity()\nlayer.register_forward_hook(print)\n"
    project.write("profiled.py", hooked + "with cProfile.Profile():\n    layer.forward(1)")
    is_seen = subprocess.run([python, "-c", "import sys; sys.monitoring"], capture_output=True).returncode == 0

    output = project.run("watch", "--python", python, "profiled.py", code=1 if is_seen else 3)

    assert ("forward() was called directly" if is_seen else "The program used a profiler") in output


PROCESSES = """
    import multiprocessing, os, torch

    def hook(module, args, output):
        pass

    def call(layer):
        layer(torch.ones(1))

    def call_and_bypass(layer):
        call(layer)
        layer.forward(torch.ones(1))

    if __name__ == "__main__":
        layer = torch.nn.Linear(1, 1)
        layer.register_forward_hook(hook)
        call(layer)
        with multiprocessing.get_context("fork").Pool(2) as pool:  # which kills its workers
            pool.map(call, [layer] * 10)
        for method, work in (("fork", call), ("spawn", call_and_bypass)):
            child = multiprocessing.get_context(method).Process(target=work, args=(layer,))
            child.start()
            child.join()
"""


def test_the_children_of_multiprocessing_join_one_report(tmp_path):
    project = Project(tmp_path)
    project.write("children.py", PROCESSES)

    project.run("watch", "--python", python_with("torch"), "--json=report.json", "children.py", code=1)

    report = json.loads((tmp_path / "report.json").read_text())
    assert [(row["line"], row["calls"]) for row in report["hooks"]] == [(16, 13)]
    assert [(each["line"], each["at_line"]) for each in report["findings"]] == [(16, 12)]
