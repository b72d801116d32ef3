"""A hash of all the code that the running interpreter can import, apart from Python's own library."""

from __future__ import annotations

import base64
import csv
import hashlib
import json
import os
import re
import sys
import sysconfig
import urllib.parse
from collections.abc import Iterator
from pathlib import Path

IN_OVERLAY = Path(sys.prefix, "hookmatrix-installed.json").exists()
_CODE = re.compile(r"\.(py|pth|jinja|h|hpp|c|cc|cpp|cu|cuh|dylib|so[.\d]*)$")


def code_hash() -> str:
    """The same on every machine that has the same files at the same paths."""
    digest = hashlib.sha256(f"{sys.executable!a} {sys.version}".encode())
    for place in dict.fromkeys(_places()):
        digest.update(json.dumps([str(place), _file_hashes(place)], sort_keys=True).encode())
    return digest.hexdigest()[:16]


def _places() -> Iterator[Path]:
    library = Path(sysconfig.get_path("stdlib"))
    # The first entry is this script's folder.
    for place in map(Path, sys.path[1:]):
        if os.access(place, os.R_OK) and place not in (library, library / "lib-dynload"):
            yield place
            yield from _editable_projects(place)


def _editable_projects(folder: Path) -> Iterator[Path]:
    """Their code is often found through an import hook, so it need not be on the path."""
    for file in sorted(folder.glob("*.dist-info/direct_url.json")):
        origin = json.loads(file.read_bytes())
        if origin.get("dir_info", {}).get("editable"):
            project = Path(urllib.parse.unquote(urllib.parse.urlsplit(origin["url"]).path))
            if os.access(project, os.R_OK):
                yield project


def _file_hashes(place: Path) -> dict[str, str]:
    if place.is_file():
        return {"": _read_hash(str(place))}
    # An overlay is read whole: a wheel that was patched by hand may list the hashes of its old files.
    is_overlay = IN_OVERLAY and place.is_relative_to(sys.prefix)
    recorded = {} if is_overlay else _recorded(place)
    hashes = {name: record[0] for name, record in recorded.items()}
    for name, entry in _files(str(place), "", set(), only_code=not is_overlay):
        if name in recorded:
            _, size, installed_at = recorded[name]
            status = entry.stat()
            if str(status.st_size) == size and status.st_mtime_ns <= installed_at:
                continue
        hashes[name] = _read_hash(entry.path)
    return hashes


def _recorded(folder: Path) -> dict[str, tuple[str, str, int]]:
    """The hash, the size and the time of installing of each file, as the installer noted them.

    This spares reading a framework's gigabytes at every start.
    """
    files = {}
    for record in folder.glob("*.dist-info/RECORD"):
        installed_at = record.stat().st_mtime_ns
        with record.open(encoding="utf-8", errors="surrogateescape", newline="") as lines:
            for name, file_hash, size in (row for row in csv.reader(lines) if len(row) == 3):
                # An installer writes notes of its own, some with a time, into .dist-info.
                if file_hash and ".dist-info/" not in name and not name.endswith(".pyc"):
                    files[name] = (file_hash, size, installed_at)
    return files


def _files(folder: str, prefix: str, followed: set[str], *, only_code: bool) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """With os.scandir, because pathlib takes several times as long."""
    if not os.access(folder, os.R_OK | os.X_OK):
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.is_symlink() and not os.access(entry, os.R_OK):
            continue
        if entry.is_file():
            if not only_code or _CODE.search(entry.name):
                yield prefix + entry.name, entry
        elif entry.is_dir() and _may_hold_code(entry, followed, only_code=only_code):
            yield from _files(entry.path, f"{prefix}{entry.name}/", followed, only_code=only_code)


def _may_hold_code(folder: os.DirEntry[str], followed: set[str], *, only_code: bool) -> bool:
    if folder.name == "__pycache__" or folder.name.endswith(".dist-info"):
        return False
    if only_code and not folder.name.isidentifier():
        return False
    if folder.is_symlink():
        target = os.path.realpath(folder)
        if target in followed:
            return False
        followed.add(target)
    return not os.access(f"{folder.path}/pyvenv.cfg", os.F_OK)


def _read_hash(path: str) -> str:
    """In the form of a RECORD file."""
    if not os.access(path, os.R_OK):
        return "unreadable"
    digest = hashlib.sha256()
    with Path(path).open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return "sha256=" + base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")
