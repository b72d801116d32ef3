"""What a cell gets of the user's files."""

import os
import subprocess
import tarfile
import tracemalloc
import venv

import pytest

from hookmatrix.devices.base import Mount, own_mounts
from hookmatrix.errors import UsageError
from hookmatrix.matrix import load_cells
from hookmatrix.payload.contents import Payload
from hookmatrix.payload.folders import entries_hash, entries_of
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


@pytest.fixture
def odd_folder(tmp_path):
    """A project, or a suite, with all that is not a plain file."""
    folder = tmp_path / "project"
    for name in ("setup.py", ".git/HEAD", "data/repository/.git/HEAD", "data/settings/pyvenv.cfg", "__pycache__/a.pyc"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    venv.create(folder / "env", symlinks=True)
    (folder / "data/empty").mkdir()
    for name, target in {"dangling.py": "gone", "circle": "circle", "up": folder, "file": "../setup.py"}.items():
        (folder / "data" / name).symlink_to(target)
    return folder


def written(folder, target):
    Payload(entries_of(folder)).write(target)
    return target


def archived(folder, target):
    with (folder.parent / "payload.tar").open("w+b") as file:
        Payload(entries_of(folder)).write_archive(file, target.name)
    subprocess.run(["tar", "-xf", "payload.tar"], cwd=folder.parent, check=True)
    return target


def staged(folder, target):
    Overlay(installs=[Install.parse(str(folder))]).stage(target)
    return target / "own/0/project"


@pytest.mark.parametrize("copy_of", [written, archived, staged])
def test_only_caches_and_environments_are_left_out_of_a_copy(odd_folder, tmp_path, copy_of):
    copy = copy_of(odd_folder, tmp_path / "copy")

    links = {path.name: str(path.readlink()) for path in (copy / "data").iterdir() if path.is_symlink()}
    assert links == {"dangling.py": "gone", "circle": "circle", "up": ".."}
    for name in ("empty", "file", "repository/.git/HEAD", "settings/pyvenv.cfg"):
        assert (copy / "data" / name).exists()
    assert not {".git", "env", "__pycache__"} & {path.name for path in copy.iterdir()}


@pytest.mark.parametrize(
    ("make", "cause"), [(os.mkfifo, "a pipe"), (lambda path: path.symlink_to("../.."), "a folder above")]
)
def test_what_cannot_be_copied_is_refused(odd_folder, make, cause):
    make(odd_folder / "data/odd")
    with pytest.raises(UsageError, match=f"data/odd: .*{cause}"):
        entries_of(odd_folder)


def test_the_hash_follows_a_links_target_and_not_an_empty_folder(odd_folder):
    before = entries_hash(entries_of(odd_folder))
    (odd_folder / "reports").mkdir()
    assert entries_hash(entries_of(odd_folder)) == before

    (odd_folder / "data/dangling.py").unlink()
    (odd_folder / "data/dangling.py").symlink_to("elsewhere")
    assert entries_hash(entries_of(odd_folder)) != before
