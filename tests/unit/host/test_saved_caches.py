import io
import subprocess
import sys
import tarfile

from hookmatrix.system import resources


def in_cell(folder, *arguments, given=b""):
    (folder / "cache").mkdir(exist_ok=True)
    environ = {"XDG_CACHE_HOME": str(folder / "cache"), "PYTHONPATH": str(folder), "PATH": str(folder)}
    command = [sys.executable, resources.DOCKER / "cache_archive.py", *arguments]
    return subprocess.run(command, env=environ, input=given, capture_output=True)


def test_the_key_follows_the_compiler_and_the_frameworks_files(tmp_path):
    def key():
        return in_cell(tmp_path, "key", "toy").stdout

    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/__init__.py").write_text("one")
    keys = [key()]
    assert key() == keys[0]

    (tmp_path / "toy/__init__.py").write_text("two")
    keys.append(key())
    (tmp_path / "g++").write_text("#!/bin/sh\necho 99")
    (tmp_path / "g++").chmod(0o755)
    keys.append(key())
    assert len(set(keys)) == 3


def test_an_archive_writes_nothing_outside_the_cache(tmp_path):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        for name in ("inside", "../../outside"):
            archive.addfile(tarfile.TarInfo(name))

    done = in_cell(tmp_path, "restore", given=file.getvalue())

    assert b"no plain file of a cache" in done.stderr
    assert [path.name for path in tmp_path.rglob("*")] == ["cache"]
