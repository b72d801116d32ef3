"""What a cell gets of the user's files."""

import os
import tarfile
import tracemalloc

import pytest

from hookmatrix.devices.base import Mount, own_mounts
from hookmatrix.errors import UsageError
from hookmatrix.matrix import load_cells
from hookmatrix.payload.contents import Payload
from hookmatrix.payload.installs import Install, Overlay
from hookmatrix.settings import Settings

SIZE = 16 << 20


def test_a_large_file_is_never_held_in_memory(tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    (project / "setup.py").touch()
    (large := project / "weights.bin").touch()
    os.truncate(large, SIZE)

    tracemalloc.start()
    try:
        with (tmp_path / "payload.tar").open("wb") as file:
            Payload({"weights.bin": large}).write_archive(file, "top")
        Overlay(installs=[Install.parse(str(project))]).stage(tmp_path / "staged")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert peak < SIZE / 4
    with tarfile.open(tmp_path / "payload.tar") as archive:
        assert archive.getmember("top/weights.bin").size == SIZE
    assert (tmp_path / "staged/own/0/project/weights.bin").stat().st_size == SIZE


def mounts(folder, text):
    matrix = folder / "matrix.yaml"
    matrix.write_text(f"{{schema: 1, devices: cpu, frameworks: {{torch: {{packages: torch, mounts: '{text}'}}}}}}")
    return own_mounts(load_cells(Settings(matrix=matrix))[0])


def test_a_mount_names_its_target_and_may_start_at_home_or_at_the_matrix(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    assert mounts(tmp_path, "/data:ro") == (Mount("/data", "/data"),)
    assert mounts(tmp_path, "~/.cache/models:/models") == (Mount("/home/me/.cache/models", "/models"),)
    assert mounts(tmp_path, "../data:/data:rw") == (Mount(f"{tmp_path.parent}/data", "/data", read_only=False),)


@pytest.mark.parametrize("text", ["~/.cache/models", "data:rw", "/data:data"])
def test_a_mount_without_an_absolute_target_is_refused(tmp_path, text):
    with pytest.raises(UsageError, match="is not a mount"):
        mounts(tmp_path, text)
