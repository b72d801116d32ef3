"""The output folder: each cell's files, and the merged reports above them. Logins are masked on the way there."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from hookmatrix.reports.github import repro_command
from hookmatrix.reports.html import page
from hookmatrix.reports.junit import junit
from hookmatrix.reports.markdown import summary
from hookmatrix.reports.masking import masked
from hookmatrix.results import layout
from hookmatrix.results.codec import encode
from hookmatrix.results.model import CellResult, Results
from hookmatrix.system.files import replace_files, writing
from hookmatrix.system.locks import locked_briefly
from hookmatrix.system.redaction import redact


@contextlib.contextmanager
def exclusive(out: Path) -> Iterator[None]:
    """Keep other runs from writing to the folder for a moment."""
    with contextlib.ExitStack() as held:
        with writing(out):
            out.mkdir(parents=True, exist_ok=True)
            held.enter_context(locked_briefly(out / layout.LOCK))
        yield


def write_cell(out: Path, cell: CellResult, log: str, vendor_logs: Mapping[str, bytes]) -> None:
    results = masked(Results(cells=[cell]))
    folder = out / cell.id
    files = {layout.RESULTS: encode(results), layout.JUNIT: junit(results), layout.LOG: redact(log).encode()}
    replace_files(folder, files)
    shutil.rmtree(folder / layout.VENDOR_LOGS, ignore_errors=True)
    for name, content in vendor_logs.items():
        path = folder / layout.VENDOR_LOGS / name
        replace_files(path.parent, {path.name: content})
    shutil.rmtree(folder / layout.FINDINGS, ignore_errors=True)
    # A script's name comes from the cell, and must not lead out of the folder.
    findings = [case for case in results.cells[0].unexpected if case.id.isidentifier()]
    scripts = {f"{case.id}.py": case.script.encode() for case in findings if case.script}
    if scripts:
        replace_files(folder / layout.FINDINGS, scripts)


def write_merged(out: Path, results: Results) -> None:
    results = masked(results)
    repro = repro_command(out)
    files = {
        layout.RESULTS: encode(results),
        layout.JUNIT: junit(results),
        layout.PAGE: page(results, repro),
        layout.SUMMARY: b"".join(summary(results, repro)),
    }
    replace_files(out, files)
