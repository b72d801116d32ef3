"""The output folder: each cell's files, and the merged reports above them."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from hookmatrix.reports.github import repro_command
from hookmatrix.reports.html import page
from hookmatrix.reports.junit import junit
from hookmatrix.reports.markdown import summary
from hookmatrix.results.codec import encode
from hookmatrix.results.gathering import JUNIT, RESULTS, VENDOR_LOGS
from hookmatrix.results.model import CellResult, Results
from hookmatrix.system.files import replace_files, writing
from hookmatrix.system.locks import locked


@contextlib.contextmanager
def exclusive(out: Path) -> Iterator[None]:
    """Keep other runs from writing to the folder for a moment."""
    with contextlib.ExitStack() as held:
        with writing(out):
            out.mkdir(parents=True, exist_ok=True)
            held.enter_context(locked(out))
        yield


def write_cell(out: Path, cell: CellResult, log: str, vendor_logs: Mapping[str, bytes]) -> None:
    results, folder = Results(cells=[cell]), out / cell.id
    replace_files(folder, {"log.txt": [log.encode()], JUNIT: junit(results), RESULTS: encode(results)})
    shutil.rmtree(folder / VENDOR_LOGS, ignore_errors=True)
    for name, content in vendor_logs.items():
        path = folder / VENDOR_LOGS / name
        replace_files(path.parent, {path.name: [content]})


def write_merged(out: Path, results: Results) -> None:
    encoded, repro = list(encode(results)), repro_command(out)
    reports = {"index.html": page(results, encoded, repro), "summary.md": summary(results, repro)}
    replace_files(out, {JUNIT: junit(results), RESULTS: encoded, **reports})
