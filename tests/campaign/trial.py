"""One run with one fault, judged by what the cases themselves wrote down outside it."""

import contextlib
import json
import os
import shutil
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

import docker

from campaign.faults import FAULTS
from hookmatrix.engines.containers.ownership import Owner
from support import servers
from support.images import built_image, our_containers
from support.processes import default_signals, marked_processes
from support.project import HOOKMATRIX, NOX, Project
from support.wheels import wheel

CASES = 8
CELLS = ("paddle_cpu", "paddle_cpu-3.3")
CALLS = {
    "run": (HOOKMATRIX, "run", CELLS[0]),
    "run -j": (HOOKMATRIX, "run", "-j2", *CELLS),
    "nox -j": (NOX, "-j2", "-s", *CELLS),
}
SUITE = f"""
    import os, pathlib, time, pytest

    @pytest.mark.parametrize("number", range({CASES}))
    def test_it(number):
        pathlib.Path(os.environ["DIARY"], f"{{os.environ['CELL']}} {{number}}").touch()
        time.sleep(0.15)
        assert str(number) != os.environ["FAILING"]
"""
PATIENCE = 60


@dataclass(frozen=True)
class Plan:
    call: str
    engine: str
    moment: str
    """The fault comes `delay` seconds after this begins."""
    delay: float
    fault: str | None
    failing: int | None

    @classmethod
    def draw(cls, rng):
        fault = rng.choice(list(FAULTS))
        moment = rng.choices(["start", "image build", "install", "import", "cases"], [3, 1, 2, 2, 8])[0]
        if fault == "builder killed":
            moment = rng.choice(["image build", "install"])
        elif "killed" in fault or "removed" in fault:
            moment = rng.choice(["import", "cases", "cases"])
        in_container = FAULTS[fault].needs_container or moment == "image build" or rng.random() < 0.7
        return cls(
            call=rng.choice(list(CALLS)),
            engine="docker" if in_container else "venv",
            moment=moment,
            delay=round(rng.uniform(0, 4 if moment in ("image build", "install") else 1.6), 2),
            fault=fault,
            failing=rng.choice([None, rng.randrange(CASES)]),
        )

    def __str__(self):
        return f"{self.call} under {self.engine}, {self.fault} at {self.moment} + {self.delay} s"


@dataclass
class Trial:
    injected: bool = False
    status: int | None = None
    finished: int = 0
    exit_after: float = 0
    gone_after: float = 0
    problems: list = field(default_factory=list)

    def __str__(self):
        if not self.injected and not self.problems:
            return "the run ended first"
        times = f"after {self.exit_after:.1f} s, nothing left after {self.gone_after:.1f} s"
        return f"exit {self.status} {times}, {self.finished} cases" + "".join(f"\n  PROBLEM {p}" for p in self.problems)


@dataclass
class Bench:
    folder: Path
    image: str = ""

    @classmethod
    def set_up(cls, folder):
        """Build the environments, and keep a green report for each trial to start from."""
        folder.chmod(0o755)
        bench = cls(folder)
        project = bench.project("green")
        bench.image = built_image(project.run("build", CELLS[0], "--engine", "docker"))
        bench.write_matrix(project, Plan("run -j", "docker", "start", 0, None, None), "no mark")
        project.run("build", "--engine", "venv")
        project.run("run", *CELLS, "--engine", "docker")
        return bench

    def project(self, name):
        env = {
            "DOCKER_HOST": os.environ["HOOKMATRIX_TEST_ENGINE"],
            "HOOKMATRIX_BASE_IMAGE": os.environ["HOOKMATRIX_TEST_BASE"],
            "HOOKMATRIX_BUILD_NETWORK": "host",
            "HOOKMATRIX_LOCK_DIR": self.folder / name / "locks",
            "HOOKMATRIX_CACHE_DIR": self.folder / name / "cache",
        }
        project = Project(self.folder / name, env)
        project.suite(SUITE)
        # Trials share the virtual environment, but each has working folders of its own.
        (self.folder / "venvs").mkdir(exist_ok=True)
        (project.folder / "cache").mkdir()
        (project.folder / "cache/venvs").symlink_to(self.folder / "venvs")
        (project.folder / "diary").mkdir()
        (project.folder / "diary").chmod(0o777)
        return project

    def write_matrix(self, project, plan, mark):
        diary = str(project.folder / "diary")
        block = {
            "version": ["3.3.1", "3.3"],
            "python": "3.11",
            "image": self.image,
            "packages": ["paddlepaddle==3.3.1", "setuptools"],
            "mounts": f"{diary}:rw",
        }
        if plan.moment == "image build":
            # An image that no build has made before. The fault comes long before it would be whole.
            del block["image"]
            block["packages"] += [f'absent-{mark}=={{version}}; python_version < "3"']
        env = {"DIARY": diary, "FAILING": str(plan.failing), "MARK": mark}
        cells = {cell: {"env": env | {"CELL": cell}} for cell in CELLS}
        matrix = {"schema": 1, "devices": "cpu", "frameworks": {"paddle": block}, "cells": cells}
        project.write("matrix.yaml", json.dumps(matrix))


@dataclass
class Run:
    engine: docker.DockerClient
    project: Project
    mark: str
    relay: servers.Relay | None = None
    process: subprocess.Popen | None = None

    def began(self):
        """When each case began, by its cell and number."""
        notes = (self.project.folder / "diary").iterdir()
        return {(path.name.split()[0], int(path.name.split()[1])): path.stat().st_mtime for path in notes}

    def has_reached(self, moment):
        if moment in ("start", "cases"):
            return moment == "start" or bool(self.began())
        words = ("runner/worker.py",) if moment == "import" else (" build --force-rm", "overlay.py")
        return any(word in command for command in marked_processes(self.mark).values() for word in words)

    def leftovers(self):
        scope = Owner(self.project.env["HOOKMATRIX_LOCK_DIR"]).token[:16]
        images = [image for image in self.engine.api.images() if scope in f"{image['RepoTags']}{image['Labels']}"]
        # The classic builder's own containers have no label, but the image that they run has.
        of_builds = [each for each in self.engine.api.containers(all=True) if scope in str(each["Labels"])]
        return [
            *(f"process {command}" for command in marked_processes(self.mark).values()),
            *(f"container {each['Id'][:12]}" for each in of_builds),
            *(f"image {image['Id'][:19]}" for image in images),
            *(f"folder {path}" for path in self.project.env["HOOKMATRIX_CACHE_DIR"].glob("work/*") if path.is_dir()),
        ]


def run_trial(bench, plan, number):
    fault = FAULTS[plan.fault]
    engine = docker.DockerClient(base_url=os.environ["HOOKMATRIX_TEST_ENGINE"], timeout=300)
    run = Run(engine, bench.project(str(number)), mark=os.urandom(8).hex())
    project = run.project
    project.env["HOOKMATRIX_LOCK_DIR"].mkdir()
    project.env["HOOKMATRIX_ENGINE"] = plan.engine
    bench.write_matrix(project, plan, run.mark)
    shutil.copytree(bench.folder / "green/reports", project.folder / "reports")
    env = {"MARK": run.mark, "PIP_CONFIG_FILE": os.devnull, "PIP_FIND_LINKS": None}
    if plan.moment == "install":
        env["HOOKMATRIX_INSTALL"] = wheel(project.folder / "dist", "mine")

    trial = Trial()
    with contextlib.ExitStack() as held:
        if fault.through_relay:
            socket = project.folder / "s"
            run.relay = held.enter_context(servers.relay(socket, project.env["DOCKER_HOST"].removeprefix("unix://")))
            env["DOCKER_HOST"] = f"unix://{socket}"
        program, *arguments = CALLS[plan.call]
        log = held.enter_context((project.folder / "log").open("w"))
        run.process = project.start(*arguments, program=program, env=env, stdout=log, preexec_fn=default_signals)
        fault_time = _inject(run, plan, trial)
        # A killed builder costs one cell. The other's image is of no use to anyone, and takes minutes.
        if plan.moment == "image build" and plan.fault == "builder killed":
            while run.process.poll() is None:
                fault.inject(run)
                time.sleep(0.5)
        trial.status = run.process.wait(900)
        trial.exit_after = time.time() - fault_time
        # Under `nox -j` the cells' processes outlive a SIGKILL of nox, and clean up themselves.
        needs_clean = fault.needs_clean and (plan.call, plan.fault) != ("nox -j", "SIGKILL")
        trial.problems += _wait_until_nothing_is_left(run, needs_clean)
        trial.gone_after = time.time() - fault_time

    cells = [cell for cell in CELLS if cell in arguments]
    trial.problems += _false_green(run, plan, trial, cells, bench)
    trial.problems += _lost_cases(run, trial, before=fault_time - fault.may_lose)
    if trial.problems:
        trial.problems.append("(its output)\n" + (project.folder / "log").read_text()[-3000:])
        project.run("clean", "--keep-images")
    shutil.rmtree(project.folder)
    engine.close()
    return trial


def _inject(run, plan, trial):
    while run.process.poll() is None and not run.has_reached(plan.moment):
        time.sleep(0.1)
    time.sleep(plan.delay)
    fault_time = time.time()
    while run.process.poll() is None and not trial.injected:
        fault_time = time.time()
        trial.injected = FAULTS[plan.fault].inject(run)
        time.sleep(0.1)
    return fault_time


def _wait_until_nothing_is_left(run, needs_clean):
    deadline = time.monotonic() + PATIENCE
    while leftovers := run.leftovers():
        if time.monotonic() > deadline:
            return [f"leftover: {each}" for each in leftovers]
        if needs_clean:
            run.project.start("clean", "--keep-images", stdout=subprocess.DEVNULL).wait()
        time.sleep(0.1)
    assert not our_containers(run.engine, run.project)
    return []


def _false_green(run, plan, trial, cells, bench):
    began = run.began()
    deserved = plan.failing is None and len(began) == CASES * len(cells)
    results = run.project.results()
    # A run that dies in Python's start-up leaves the earlier run's report, which has that run's id and time.
    untouched = not began and results == Project(bench.folder / "green").results()
    junit = (run.project.folder / "reports/junit.xml").read_text()
    greens = {
        "the exit code": trial.status == 0,
        "results.json": results["exit_code"] == 0 and not untouched,
        "junit.xml": "<error" not in junit and "<failure" not in junit and not untouched,
    }
    return [f"false green: {name}" for name, green in greens.items() if green and not deserved]


def _lost_cases(run, trial, before):
    """A case has finished, and its cell has reported it, when the next one begins."""
    finished = [(cell, number - 1) for (cell, number), time in run.began().items() if number and time < before]
    trial.finished = len(finished)
    cells = run.project.results()["cells"]
    reported = {(cell["id"], case["id"]) for cell in cells for case in cell["cases"]}
    return [f"lost: {cell} {n}" for cell, n in finished if (cell, f"test_it.py::test_it[{n}]") not in reported]
