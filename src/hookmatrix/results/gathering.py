"""Find and read results among files, folders and zip archives."""

from __future__ import annotations

import collections
import dataclasses
import functools
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from hookmatrix.errors import UsageError
from hookmatrix.results.codec import MAX_BYTES, UnreadableError, decode
from hookmatrix.results.junit_input import NotJunitError, read_junit
from hookmatrix.results.model import CellResult, Status

RESULTS, JUNIT, VENDOR_LOGS = "results.json", "junit.xml", "vendor-logs"


@dataclass(frozen=True)
class _File:
    path: PurePath
    load: Callable[[], bytes]
    named: bool = False
    """The user named it, rather than a folder that holds it."""


def gather(paths: Sequence[Path], out: Path | None = None) -> list[CellResult]:
    """Every result at the paths, each file once. A file that cannot be read is an error of its own cell.

    An archive is read in place and never unpacked. The merged files of the folder `out` are passed over.
    """
    found = {file.path: file for path in paths for file in _files(path) if not file.named}
    found |= {file.path: file for path in paths if path.is_file() for file in _files(path) if file.named}
    ours = {path.parent for path in found if path.name == RESULTS}
    holders = {folder.parent for folder in ours} | ({out.resolve()} if out else set())
    files = [
        file
        for path, file in sorted(found.items())
        if not (path.name == JUNIT and path.parent in ours)  # the results.json beside it says more
    ]
    names = _cell_names([file.path for file in files])
    cells = []
    for file in files:
        try:
            if file.path.suffix.lower() == ".json":
                results = decode(file.load(), str(file.path))
                # A merged file says nothing that the cells' own files below it do not.
                cells += [] if results.merged and not file.named and file.path.parent in holders else results.cells
            else:
                cells.append(read_junit(file.load(), names[file.path], str(file.path)))
        except (UnreadableError, OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            if file.named or not isinstance(error, NotJunitError):
                reason = f"{error}; write it again by running that cell"
                cells.append(
                    CellResult(id=names[file.path], framework="", device="", status=Status.ERROR, reason=reason)
                )
    return cells


def _files(path: Path) -> Iterator[_File]:
    if not path.exists():
        raise UsageError(f"{path} does not exist; name a results file, a JUnit file, a folder or a zip")
    path = path.resolve()
    if path.is_dir():
        for parent, folders, names in os.walk(path):
            folders[:] = [name for name in folders if name != VENDOR_LOGS]
            yield from (_on_disk(Path(parent, name).resolve()) for name in names if _is_result(name))
    elif path.suffix.lower() == ".zip":
        try:
            members = zipfile.ZipFile(path).namelist()
        except zipfile.BadZipFile:
            raise UsageError(f"{path} is not a whole zip archive; download it again") from None
        for member in members:
            if _is_result(PurePath(member).name) and VENDOR_LOGS not in member.split("/"):
                yield _File(PurePath(path, member.lstrip("/")), functools.partial(_unzip, path, member))
    else:
        yield dataclasses.replace(_on_disk(path), named=True)


def _is_result(name: str) -> bool:
    return name == RESULTS or (name.lower().endswith(".xml") and not name.startswith("."))


def _on_disk(path: Path) -> _File:
    def load() -> bytes:
        if path.stat().st_size > MAX_BYTES:
            raise UnreadableError(f"{path} is larger than {MAX_BYTES >> 30} GiB")
        return path.read_bytes()

    return _File(path, load)


def _unzip(path: Path, member: str) -> bytes:
    with zipfile.ZipFile(path) as archive:
        if archive.getinfo(member).file_size > MAX_BYTES:
            raise UnreadableError(f"{member} is larger than {MAX_BYTES >> 30} GiB")
        return archive.read(member)


def _cell_names(paths: Sequence[PurePath]) -> dict[PurePath, str]:
    """Name each file after itself, or after its folder if its own name says nothing; longer where two would clash."""
    parts = {path: (path.parent if path.name in (RESULTS, JUNIT) else path.with_suffix("")).parts for path in paths}
    names: dict[PurePath, str] = {}
    for length in range(1, max(map(len, parts.values()), default=0) + 1):
        tried = {path: "/".join(own[-length:]) for path, own in parts.items() if path not in names}
        uses = collections.Counter(tried.values())
        names |= {path: name for path, name in tried.items() if uses[name] == 1}
    return {path: os.fsencode(names.get(path, str(path))).decode(errors="replace") for path in paths}
