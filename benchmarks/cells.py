"""The benchmarks that run cells. They need Docker, and build what is missing."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path

import docker

from benchmarks.measuring import PROGRAMS, ROOT, Figure, Pairs, measure

CELL = "paddle_cpu"
"""A quick cell that needs no compile cache."""
CPU_CELLS = ("torch_cpu", "paddle_cpu", "mindspore_cpu", "jittor_cpu")
DOCKER = {"HOOKMATRIX_ENGINE": "docker"}


def hookmatrix(*arguments: object) -> float:
    return measure(PROGRAMS / "hookmatrix", *arguments, **DOCKER).seconds


def plain_pytest(cell: str, *arguments: str) -> str:
    """A `docker run` of pytest alone, in the container that hookmatrix would make.

    The interpreter has the same name too, since that name is part of the key of each kernel that Jittor compiles.
    """
    dry_run = [PROGRAMS / "hookmatrix", "run", cell, "--dry-run"]
    printed = subprocess.check_output(dry_run, cwd=ROOT, env=os.environ | DOCKER, text=True).splitlines()[-1]
    options = shlex.join(["--framework", cell.partition("_")[0], "--device", "cpu", *arguments])
    pytest = shlex.join(
        ["sh", "-c", f"export PYTHONPATH=$PWD && cd ../suite/hooks && exec python3 -m pytest {options}"]
    )
    before, _, after = printed.partition("python3 -m hookmatrix_cell.runner")
    return f"{before}{pytest} <{after.partition('<')[2]}"


def remove_cache(cell: str) -> None:
    volume = plain_pytest(cell).partition("type=volume,source=")[2].partition(",")[0]
    for each in docker.from_env().volumes.list(filters={"name": volume}):
        each.remove()


def cell(folder: Path, count: int) -> Iterator[Figure]:
    hookmatrix("run", CELL, "--out", folder)
    plain = plain_pytest(CELL)
    pairs = Pairs.of(
        count * 2,  # the suite's own time varies by as much as the overhead
        lambda: measure(PROGRAMS / "nox", "-s", CELL, HOOKMATRIX_OUT=folder, HOOKMATRIX_WORKERS=1, **DOCKER).seconds,
        lambda: measure("sh", "-c", plain).seconds,
    )
    yield Figure(
        f"A warm {CELL} through nox, one worker",
        str(pairs),
        "1.10x or +1.5 s",
        pairs.ratio <= 1.1 or pairs.surplus <= 1.5,
    )


def matrix(folder: Path, count: int) -> Iterator[Figure]:
    def together() -> float:
        return hookmatrix("run", *CPU_CELLS, "-j2", "--out", folder)

    def limit() -> float:
        alone = [measure("sh", "-c", command).seconds for command in plain]
        loops.append(sum(alone))
        return sum(alone) / 2

    together()
    plain = [plain_pytest(name) for name in CPU_CELLS]
    loops: list[float] = []
    pairs = Pairs.of(count, together, limit)
    measured = f"{pairs}; {Pairs(pairs.ours, loops).ratio:.2f}x a shell loop of docker run"
    yield Figure("The warm CPU matrix, -j 2", measured, "1.10x", pairs.ratio <= 1.1)


def repro(folder: Path, count: int) -> Iterator[Figure]:
    hookmatrix("run", CELL, "--out", folder / "run", "--", "--mode", "eager")
    cases = json.loads((folder / "run/results.json").read_bytes())["cells"][0]["cases"]
    case = next(case for case in cases if case["outcome"] == "pass")
    plain = plain_pytest(CELL, case["nodeid"])
    pairs = Pairs.of(
        count,
        lambda: hookmatrix("repro", folder / "run", "--case", f"{case['id']}@eager", "--out", folder / "again"),
        lambda: measure("sh", "-c", plain).seconds,
    )
    yield Figure("One case through repro", str(pairs), "+1.5 s", pairs.surplus <= 1.5)


def jittor(folder: Path, count: int) -> Iterator[Figure]:
    """One pair: the first run compiles for minutes. It empties the cell's cache, and leaves it full again."""
    hookmatrix("build", "jittor_cpu")
    remove_cache("jittor_cpu")
    first, second = (hookmatrix("run", "jittor_cpu", "--out", folder) for _ in range(2))
    pairs = Pairs([second], [first])
    yield Figure("Jittor's second run", str(pairs), "0.10x", pairs.ratio <= 0.1)
