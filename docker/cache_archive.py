"""Runs in a cell, under with_caches.py: `cache_archive.py key`, `save` or `restore`.

The archive travels on standard output or input. It holds the plain files in the caches of one environment.
"""

from __future__ import annotations

import gzip
import hashlib
import json
import mmap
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

from with_caches import LAST_USED

CACHE = Path(os.environ["XDG_CACHE_HOME"]).parent
"""Its name holds the hash of the installed code."""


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


def key() -> None:
    digest = hashlib.sha256(f"{platform.platform()} {sys.version} {CACHE!a}".encode())
    digest.update(processor())
    for part in compilers():
        digest.update(part)
    print(digest.hexdigest()[:16])


def save() -> None:
    """Standard input lists the caller's secrets. A library may have stored one in the cache, as a login does."""
    secrets = list(map(os.fsencode, json.load(sys.stdin)))
    with (
        gzip.open(sys.stdout.buffer, "wb", compresslevel=1) as stream,
        tarfile.open(fileobj=stream, mode="w|", dereference=True) as archive,
    ):
        for path in files_below(CACHE):
            if not holds_any(path, secrets):
                archive.add(path, str(path.relative_to(CACHE)))


def holds_any(path: Path, secrets: list[bytes]) -> bool:
    if not secrets or not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return any(content.find(secret) >= 0 for secret in secrets)


def restore() -> None:
    """A cache that has files is left alone. A damaged archive leaves nothing."""
    if any(path.is_file() and path.name != LAST_USED for path in CACHE.rglob("*")):
        # The sender may take a closed pipe for an error.
        while sys.stdin.buffer.read(1 << 20):
            pass
        return
    with tempfile.TemporaryDirectory(dir=CACHE) as aside, gzip.open(sys.stdin.buffer) as stream:
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            for entry in archive:
                unpack(archive, entry, Path(aside))
        stream.read()  # the checksum comes last
        for path in files_below(Path(aside)):
            target = CACHE / path.relative_to(aside)
            if not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                path.rename(target)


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
            key()
        elif sys.argv[1] == "save":
            save()
        else:
            restore()
    except Exception as error:
        sys.exit(f"{sys.argv[1]}: {error}")
