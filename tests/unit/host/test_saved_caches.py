import io
import subprocess
import sys
import tarfile

from hookmatrix.system import resources


def in_cell(folder, *arguments, given=b""):
    environ = {"XDG_CACHE_HOME": f"{folder}/cache/@suite", "PYTHONPATH": str(folder / "code"), "PATH": str(folder)}
    start = [sys.executable, "-B", resources.DOCKER / "with_caches.py", folder / "cache", "hooks-1"]
    command = [*start, sys.executable, "-B", resources.DOCKER / "cache_archive.py", *arguments]
    return subprocess.run(command, env=environ, input=given, capture_output=True)


def test_the_key_follows_the_compiler_and_the_installed_code(tmp_path):
    def key():
        return in_cell(tmp_path, "key").stdout

    (tmp_path / "code").mkdir()
    (tmp_path / "code/toy.py").write_text("one")
    keys = [key()]
    assert key() == keys[0]

    (tmp_path / "code/toy.py").write_text("two")
    keys.append(key())
    (tmp_path / "g++").write_text("#!/bin/sh\necho 99")
    (tmp_path / "g++").chmod(0o755)
    keys.append(key())
    assert len(set(keys)) == 3


def test_a_file_with_a_secret_is_not_saved(tmp_path):
    in_cell(tmp_path, "key")
    (cache,) = tmp_path.glob("cache/*/hooks-1")
    (cache / "kernel").write_text("code")
    (cache / "token").write_text("token = a-secret")

    saved = in_cell(tmp_path, "save", given=b'["a-secret"]').stdout

    with tarfile.open(fileobj=io.BytesIO(saved)) as archive:
        assert [name for name in archive.getnames() if "last-used" not in name] == ["hooks-1/kernel"]


def test_an_archive_writes_nothing_outside_the_cache(tmp_path):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        for name in ("inside", "../../outside"):
            archive.addfile(tarfile.TarInfo(name))

    done = in_cell(tmp_path, "restore", given=file.getvalue())

    assert b"no plain file of a cache" in done.stderr
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} == {".lock", ".last-used"}
