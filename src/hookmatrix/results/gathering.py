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
from hookmatrix.results.layout import JUNIT, RESULTS, VENDOR_LOGS
from hookmatrix.results.lost import with_lost_cells
from hookmatrix.results.model import CellResult, Results, Status
from hookmatrix.results.outline import OutlineReader, Wanted


@dataclass(frozen=True)
class Gathered:
    cells: list[CellResult]
    from_elsewhere: list[str]
    """The cells that have no file of their own in the output folder."""
    modified: float
    """When the newest of the files was last written."""


@dataclass(frozen=True)
class _File:
    path: PurePath
    load: Callable[[], bytes]
    holder: Path
    """The file on the disk: itself, or its archive."""
    named: bool = False
    """The user named it, rather than a folder that holds it."""


def gather(
    paths: Sequence[Path], out: Path | None = None, *, keep_stale: bool = True, wanted: Wanted | None = None
) -> Gathered:
    """Every result at the paths, each file once. An archive is read in place and never unpacked.

    A merged file above the cells' own files, or in the output folder `out`, only says which cells there should be.
    It also says which are stale, unless the caller finds that out anew and passes `keep_stale=False`.
    With `wanted`, the other cases may come without their details.
    """
    out = out and out.resolve()
    files = _result_files(paths)
    above_cells = {folder for file in files if file.path.name == RESULTS for folder in file.path.parent.parents}
    out_is_input = out in [path.resolve() for path in paths]
    names = _cell_names([file.path for file in files])
    decoder = OutlineReader(wanted).decode if wanted else decode

    cells: list[CellResult] = []
    listings: list[Results] = []
    in_out: set[str] = set()
    for file in files:
        results = _read(file, names[file.path], decoder)
        folder = file.path.parent
        if not results.merged or file.named or not (folder in above_cells or folder == out):
            cells += results.cells
            if out and not results.merged and file.path.is_relative_to(out):
                in_out.update(cell.id for cell in results.cells)
        elif folder != out or out_is_input:
            listings.append(results)
        else:
            # An earlier merge's output. What it took from other places is not among this merge's inputs.
            own = [cell for cell in results.cells if folder in above_cells and cell.id not in results.from_elsewhere]
            listings.append(dataclasses.replace(results, cells=own))
    for listing in listings:
        cells = with_lost_cells(cells, listing, keep_stale=keep_stale)
    modified = max((file.holder.stat().st_mtime for file in files if file.holder.exists()), default=0)
    return Gathered(cells, sorted({cell.id for cell in cells} - in_out), modified)


def _result_files(paths: Sequence[Path]) -> list[_File]:
    found: dict[PurePath, _File] = {}
    for path in paths:
        for file in _files(path):
            if file.named or file.path not in found:
                found[file.path] = file
    # A results.json says more than the junit.xml beside it.
    redundant = {path.with_name(JUNIT) for path in found if path.name == RESULTS}
    return [found[path] for path in sorted(found) if path not in redundant]


def _read(file: _File, cell_id: str, decoder: Callable[[bytes, str], Results]) -> Results:
    """A file that cannot be read is an error of its own cell."""
    try:
        if file.path.suffix.lower() == ".json":
            return decoder(file.load(), str(file.path))
        return Results(cells=[read_junit(file.load(), cell_id, str(file.path))])
    except (UnreadableError, OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        if isinstance(error, NotJunitError) and not file.named:
            return Results(cells=[])
        reason = f"{error}; write it again by running that cell"
        return Results(cells=[CellResult(id=cell_id, framework="", device="", status=Status.ERROR, reason=reason)])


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
                yield _File(PurePath(path, member.lstrip("/")), functools.partial(_unzip, path, member), path)
    else:
        yield dataclasses.replace(_on_disk(path), named=True)


def _is_result(name: str) -> bool:
    return name == RESULTS or (name.lower().endswith(".xml") and not name.startswith("."))


def _on_disk(path: Path) -> _File:
    def load() -> bytes:
        if path.stat().st_size > MAX_BYTES:
            raise UnreadableError(f"{path} is larger than {MAX_BYTES >> 30} GiB")
        return path.read_bytes()

    return _File(path, load, path)


def _unzip(path: Path, member: str) -> bytes:
    with zipfile.ZipFile(path) as archive:
        if archive.getinfo(member).file_size > MAX_BYTES:
            raise UnreadableError(f"{member} is larger than {MAX_BYTES >> 30} GiB")
        return archive.read(member)


def _cell_names(paths: Sequence[PurePath]) -> dict[PurePath, str]:
    """Name each file after itself, or after its folder if its own name says nothing; longer where two would clash."""
    parts = {path: _name_parts(path) for path in paths}
    names: dict[PurePath, str] = {}
    for length in range(1, max(map(len, parts.values()), default=0) + 1):
        tried = {path: "/".join(own[-length:]) for path, own in parts.items() if path not in names}
        uses = collections.Counter(tried.values())
        names |= {path: name for path, name in tried.items() if uses[name] == 1}
    return {path: os.fsencode(names.get(path, str(path))).decode(errors="replace") for path in paths}


def _name_parts(path: PurePath) -> tuple[str, ...]:
    if path.name in (RESULTS, JUNIT):
        return path.parent.parts
    return path.with_suffix("").parts
