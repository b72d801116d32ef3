"""The benchmarks of cold images, overlays and saved caches. They need Docker, and build what is missing."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path

import docker
import uv

from benchmarks.cells import CELL, CPU_CELLS, DOCKER, hookmatrix, remove_cache
from benchmarks.measuring import ROOT, Figure, Pairs, measure
from hookmatrix.matrix import load_cells
from hookmatrix.matrix.cell import Cell
from hookmatrix.mirrors.discovery import user_sources
from hookmatrix.mirrors.sources import local_path
from hookmatrix.settings import Settings

PLAIN_DOCKERFILE = """\
FROM {base}
RUN apt-get update -qq && apt-get install -y -qq --no-install-recommends {system_packages}
COPY uv ca.pem /tmp/
ARG UV_DEFAULT_INDEX
RUN /tmp/uv venv /venv && {certificates} /tmp/uv pip install --python /venv --no-cache --compile-bytecode {packages}
"""


def cold_image(folder: Path, count: int) -> Iterator[Figure]:
    settings = Settings.read()
    cell = _cell()
    sources = user_sources()
    shutil.copy(uv.find_uv_bin(), folder / "uv")
    (folder / "ca.pem").write_bytes(sources.ca_bundle.read_bytes() if sources.ca_bundle else b"")

    def ours() -> float:
        with _new_base(cell.base_image) as base:
            return hookmatrix("build", CELL, "--base-image", base)

    def plain() -> float:
        with _new_base(cell.base_image) as base:
            dockerfile = PLAIN_DOCKERFILE.format(
                base=base,
                system_packages=" ".join(cell.system_packages),
                certificates="SSL_CERT_FILE=/tmp/ca.pem" if sources.ca_bundle else "",
                packages=" ".join(cell.requirements),
            )
            (folder / "Dockerfile").write_text(dockerfile)
            options = [f"--network={settings.build_network}"] if settings.build_network else []
            if sources.index and not local_path(sources.index):
                options.append(f"--build-arg=UV_DEFAULT_INDEX={sources.index}")
            return measure("docker", "build", *options, "--tag=localhost/bench-plain", folder).seconds

    pairs = Pairs.of(count, ours, plain)
    yield Figure(f"A cold image of {CELL}", str(pairs), "1.15x", pairs.ratio <= 1.15)


def first_command(folder: Path, count: int) -> Iterator[Figure]:
    """One run, in a new clone with no image and no cache. The CPU time is the whole machine's, so keep it idle."""
    clone = folder / "clone"
    subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
    with _new_base(_cell().base_image) as base:
        variables = DOCKER | {"HOOKMATRIX_BASE_IMAGE": base, "HOOKMATRIX_CACHE_DIR": folder / "cache"}
        began = time.time()
        cpu_before = _busy_seconds()
        seconds = measure(clone / "scripts/nox", "-j2", cwd=clone, PIP_NO_CACHE_DIR=1, **variables).seconds
        cpu_seconds = _busy_seconds() - cpu_before
    ends = {name: (clone / "reports" / name / "results.json").stat().st_mtime - began for name in CPU_CELLS}
    verdicts = ", ".join(f"{name} after {ends[name]:.0f} s" for name in sorted(ends, key=ends.get))
    pairs = Pairs([seconds], [cpu_seconds / os.cpu_count()])
    yield Figure("The README's first command, cold", f"{pairs}; {verdicts}", "1.2x", pairs.ratio <= 1.2)


def _busy_seconds() -> float:
    """Of all cores. The engine's builds and containers are not this process's children."""
    user, nice, system, _idle, _waiting, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


def _cell() -> Cell:
    return next(cell for cell in load_cells(Settings.read()) if cell.id == CELL)


@contextlib.contextmanager
def _new_base(base: str | None) -> Iterator[str]:
    """A base image with a new label, so that no build finds a layer in the builder's cache. Its images go with it."""
    name = f"localhost/bench-base:{os.urandom(6).hex()}"
    dockerfile = f"FROM {base}\nLABEL bench={name}"
    subprocess.run(["docker", "build", "-qt", name, "-"], input=dockerfile.encode(), check=True, capture_output=True)
    try:
        yield name
    finally:
        client = docker.from_env(timeout=300)
        for image in client.images.list(filters={"label": f"bench={name}"}):
            for volume in client.volumes.list(filters={"name": image.short_id.removeprefix("sha256:")}):
                volume.remove()
            for tag in image.tags:
                client.images.remove(tag)


def same_install(folder: Path, count: int) -> Iterator[Figure]:
    suite = folder / "suite"
    suite.mkdir()
    (suite / "test_it.py").write_text("def test_it(): pass")
    (suite / "requirements.txt").write_text("expecttest")
    wheel = _empty_wheel(folder)
    for engine in ("docker", "venv"):
        pairs = _with_and_without(
            wheel, count, "run", CELL, "--engine", engine, "--suite", suite, "--out", folder / "out"
        )
        yield Figure(f"The same --install again, {engine}", str(pairs), "+1 s", pairs.surplus <= 1)


def _with_and_without(wheel: Path, count: int, *arguments: object) -> Pairs:
    hookmatrix(*arguments)
    hookmatrix(*arguments, "--install", wheel)
    return Pairs.of(count, lambda: hookmatrix(*arguments, "--install", wheel), lambda: hookmatrix(*arguments))


def restored_caches(folder: Path, count: int) -> Iterator[Figure]:
    """One pair for each cell. It empties the cell's cache, and leaves it full again."""
    for cell, target in (("jittor_cpu", 0.25), ("torch_cpu", 0.6)):
        run = ("run", cell, "--out", folder / "out")
        hookmatrix("build", cell)
        remove_cache(cell)
        cold = hookmatrix(*run)
        hookmatrix("build", cell, "--saved-caches", folder / "saved")
        remove_cache(cell)
        pairs = Pairs([hookmatrix(*run, "--saved-caches", folder / "saved")], [cold])
        yield Figure(f"{cell} with its caches restored", str(pairs), f"{target}x", pairs.ratio <= target)


def _empty_wheel(folder: Path) -> Path:
    """Unlike any earlier one, so that no overlay holds it."""
    path = folder / "empty-1-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        metadata = f"Metadata-Version: 2.1\nName: empty\nVersion: 1\nSummary: {os.urandom(6).hex()}\n"
        wheel.writestr("empty-1.dist-info/METADATA", metadata)
        wheel.writestr("empty-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("empty-1.dist-info/RECORD", "")
    return path
