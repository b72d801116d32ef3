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
from hookmatrix.results.model import UNFINISHED_RUN, CellResult, Results
from hookmatrix.system.files import replace_files, writing
from hookmatrix.system.locks import locked_briefly
from hookmatrix.system.redaction import redact, redact_file, redact_output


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
    files = {layout.RESULTS: encode(results), layout.JUNIT: junit(results), layout.LOG: redact_output(log).encode()}
    replace_files(folder, files)
    (folder / layout.EARLIER_RESULTS).unlink(missing_ok=True)
    shutil.rmtree(folder / layout.VENDOR_LOGS, ignore_errors=True)
    for name, content in vendor_logs.items():
        path = folder / layout.VENDOR_LOGS / redact(name)
        replace_files(path.parent, {path.name: redact_file(content)})
    shutil.rmtree(folder / layout.FINDINGS, ignore_errors=True)
    # A script's name comes from the cell, and must not lead out of the folder.
    findings = [case for case in results.cells[0].unexpected if case.id.isidentifier()]
    scripts = {f"{case.id}.py": case.script.encode() for case in findings if case.script}
    if scripts:
        replace_files(folder / layout.FINDINGS, scripts)


def amend_cell(folder: Path, cell: CellResult) -> None:
    """Rewrite the result in a cell's folder, and keep the file as it was under another name."""
    earlier = (folder / layout.RESULTS).read_bytes()
    replace_files(folder, {layout.EARLIER_RESULTS: earlier, **_result_files(cell)})


def move_cell(source: Path, target: Path, renamed: CellResult) -> None:
    """Give a cell's files another folder. Its results also stay at the source, for the caller to overwrite."""
    remove_cell(target)
    replace_files(target, _result_files(renamed))
    with writing(target):
        for name in (layout.LOG, layout.VENDOR_LOGS, layout.FINDINGS):
            if (source / name).exists():
                (source / name).rename(target / name)


def remove_cell(folder: Path) -> None:
    """Remove a cell's files, and its folder unless the user has put something else there."""
    for name in (layout.VENDOR_LOGS, layout.FINDINGS):
        shutil.rmtree(folder / name, ignore_errors=True)
    with writing(folder):
        for name in (layout.LOG, layout.JUNIT, layout.EARLIER_RESULTS, layout.RESULTS):
            (folder / name).unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        folder.rmdir()


def _result_files(cell: CellResult) -> dict[str, bytes]:
    results = masked(Results(cells=[cell]))
    return {layout.RESULTS: encode(results), layout.JUNIT: junit(results)}


def write_merged(out: Path, results: Results, *, keep_earlier: bool = False) -> None:
    """With `keep_earlier`, the results that were there stay under another name."""
    results = masked(results)
    repro = repro_command(out)
    files = {
        layout.RESULTS: encode(results),
        layout.JUNIT: junit(results),
        layout.PAGE: page(results, repro),
        layout.SUMMARY: b"".join(summary(results, repro)),
    }
    if keep_earlier and (out / layout.RESULTS).exists():
        files = {layout.EARLIER_RESULTS: (out / layout.RESULTS).read_bytes(), **files}
    replace_files(out, files)
    # Once a later run has written its reports, the copy has served its purpose.
    if all(cell.id != UNFINISHED_RUN for cell in results.cells):
        (out / layout.EARLIER_RESULTS).unlink(missing_ok=True)
