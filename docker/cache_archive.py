"""Runs in a cell, on its compile caches: `cache_archive.py key MODULE [PACKAGE...]`, `save` or `restore`.

The archive travels on standard output or input. It holds plain files only.
"""

from __future__ import annotations

import contextlib
import gzip
import hashlib
import importlib.metadata
import importlib.util
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

CACHE = Path(os.environ["XDG_CACHE_HOME"])


def output_of(*command: str) -> bytes:
    try:
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).stdout
    except OSError:
        return b"absent"


def processor() -> bytes:
    if sys.platform == "darwin":
        return output_of("sysctl", "-n", "machdep.cpu.brand_string")
    # The other lines, such as the clock rate, change from moment to moment.
    pattern = rb"(?m)^(?:vendor_id|cpu family|model|model name|flags|Features|CPU \w+)\s*:.*"
    return b"\n".join(sorted(set(re.findall(pattern, Path("/proc/cpuinfo").read_bytes()))))


def compilers() -> Iterator[bytes]:
    named = filter(None, map(os.environ.get, ("CXX", "cc_path", "nvcc_path")))
    for compiler in ("g++", "clang++", "nvcc", *named):
        yield output_of(compiler, "--version")


def files_below(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())


def framework_build(module: str, packages: list[str]) -> Iterator[bytes]:
    """The framework's own files, since two builds can have one version, and the file hashes of the other packages."""
    spec = importlib.util.find_spec(module)
    folders = spec.submodule_search_locations if spec else None
    for folder in folders or ():
        for path in files_below(Path(folder)):
            if "__pycache__" not in path.parts:
                yield os.fsencode(path)
                with path.open("rb") as file:
                    while chunk := file.read(1 << 20):
                        yield chunk
    for package in packages:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            record = importlib.metadata.distribution(package).read_text("RECORD") or ""
            # An installer writes notes of its own, some with a time, into .dist-info.
            yield from (line.encode() for line in sorted(record.splitlines()) if ".dist-info/" not in line)


def key(module: str, *packages: str) -> None:
    digest = hashlib.sha256(f"{platform.platform()} {sys.version} {CACHE!a}".encode())
    digest.update(processor())
    for part in compilers():
        digest.update(part)
    for part in framework_build(module, list(packages)):
        digest.update(part)
    print(digest.hexdigest()[:16])


def save() -> None:
    with (
        gzip.open(sys.stdout.buffer, "wb", compresslevel=1) as stream,
        tarfile.open(fileobj=stream, mode="w|", dereference=True) as archive,
    ):
        for path in files_below(CACHE):
            archive.add(path, str(path.relative_to(CACHE)))


def restore() -> None:
    """A cache that has files is left alone. A damaged archive leaves nothing."""
    if any(CACHE.iterdir()):
        # The sender may take a closed pipe for an error.
        while sys.stdin.buffer.read(1 << 20):
            pass
        return
    with tempfile.TemporaryDirectory(dir=CACHE) as aside, gzip.open(sys.stdin.buffer) as stream:
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            for entry in archive:
                unpack(archive, entry, Path(aside))
        stream.read()  # the checksum comes last
        for path in Path(aside).iterdir():
            path.rename(CACHE / path.name)


def unpack(archive: tarfile.TarFile, entry: tarfile.TarInfo, folder: Path) -> None:
    content = archive.extractfile(entry) if entry.isfile() else None
    if content is None or entry.name.startswith("/") or ".." in entry.name.split("/"):
        raise tarfile.ReadError(f"{entry.name} is no plain file of a cache")
    target = folder / entry.name
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("wb") as file:
        shutil.copyfileobj(content, file)
    target.chmod(entry.mode & 0o777)
    os.utime(target, (entry.mtime, entry.mtime))


if __name__ == "__main__":
    try:
        if sys.argv[1] == "key":
            key(*sys.argv[2:])
        elif sys.argv[1] == "save":
            save()
        else:
            restore()
    except Exception as error:
        sys.exit(f"{sys.argv[1]}: {error}")
