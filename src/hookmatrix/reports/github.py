"""What GitHub Actions adds: a command that fetches the run first, and annotations."""

import os
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from hookmatrix.reports import commands, wording
from hookmatrix.results.layout import RESULTS
from hookmatrix.results.model import CaseResult, CellResult, Results, Status
from hookmatrix.system.redaction import redact
from hookmatrix_cell.protocol.job import label

_MOST_ANNOTATIONS = 10  # GitHub drops a step's further errors without a word
_MOST_PLACES = 12
_PUBLIC_SERVER = "https://github.com"
_IN_MESSAGE = str.maketrans({"%": "%25", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})
Failure = tuple[CellResult, CaseResult]


def repro_command(out: Path) -> str:
    """The command up to its options. For a run on GitHub it fetches the results, once, and hookmatrix itself."""
    setting, quote = os.environ.get, commands.quote
    repository, run = setting("GITHUB_REPOSITORY"), setting("GITHUB_RUN_ID")
    if setting("GITHUB_ACTIONS") != "true" or not repository or not run:
        return f"{commands.program()} repro {quote(commands.near(out))}"
    server = (setting("GITHUB_SERVER_URL") or _PUBLIC_SERVER).rstrip("/")
    tool = setting("_HOOKMATRIX_TOOL") or "@".join(filter(None, [repository, setting("GITHUB_SHA")]))
    artifact = setting("_HOOKMATRIX_ARTIFACT") or "hookmatrix-report"
    if server != _PUBLIC_SERVER:
        repository = f"{server.partition('://')[2]}/{repository}"
    # A second attempt keeps the run's id and has other results.
    attempt = setting("GITHUB_RUN_ATTEMPT") or "1"
    folder = f"{artifact}-{run}" + ("" if attempt == "1" else f"-{attempt}")
    download = f"gh run download {quote(run)} --repo {quote(repository)} --name {quote(artifact)} --dir {quote(folder)}"
    repro = f"uvx --from {quote(f'git+{server}/{tool}')} hookmatrix repro {quote(folder)}"
    return f"test -f {quote(f'{folder}/{RESULTS}')} || {download} && {repro}"


@dataclass(frozen=True)
class _Annotation:
    fails: bool
    title: str
    lines: list[str]
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        known = {"file": self.file, "line": self.file and self.line, "title": wording.value(self.title, 200)}
        properties = [
            f"{key}={wording.printable(str(text)).translate(_IN_PROPERTY)}" for key, text in known.items() if text
        ]
        message = wording.printable(wording.value("\n".join(filter(None, self.lines)), 4000))
        return f"::{'error' if self.fails else 'warning'} {','.join(properties)}::{message.translate(_IN_MESSAGE)}"


def annotations(results: Results) -> Iterator[str]:
    """Workflow commands, one a line: errors first, then warnings for notes and for experimental cells."""
    by_case: dict[tuple[str, bool], list[Failure]] = {}
    for cell in results.cells:
        for case in cell.own_failures:
            by_case.setdefault((case.id, bool(cell.exit_code)), []).append((cell, case))
    found = [_Annotation(True, "hookmatrix", [wording.conclusion(results)])] if results.no_cell_ran else []
    found += [
        _Annotation(bool(cell.exit_code), f"{cell.id}: {wording.status(cell)}", [cell.reason or cell.status.value])
        for cell in results.cells
        if has_own_problem(cell)
    ]
    for cell in results.cells:
        for cases in cell.failed_controls:
            title = f"{cell.id}: {wording.failed_control(cases)}"
            found.append(_Annotation(bool(cell.exit_code), title, [cases[0].reason or ""]))
    found += map(_of_case, by_case.values())
    found += [_Annotation(False, cell.id, cell.notes) for cell in results.cells if cell.notes]
    found.sort(key=lambda annotation: not annotation.fails)
    if len(found) > _MOST_ANNOTATIONS:
        rest = found[_MOST_ANNOTATIONS - 1 :]
        found[_MOST_ANNOTATIONS - 1 :] = [_Annotation(rest[0].fails, f"and {len(rest)} more", ["See the summary."])]
    return (redact(str(annotation)) for annotation in found)


def has_own_problem(cell: CellResult) -> bool:
    """Whether something went wrong with the cell that its cases do not tell."""
    if cell.status is Status.FAILED:
        return bool(cell.reason) or not cell.unexpected
    return cell.status in (Status.ERROR, Status.MISSING) or bool(cell.exit_code)


def _of_case(failures: list[Failure]) -> _Annotation:
    cell, case = failures[0]
    places = [f"{label(where.id, each.mode)} ({each.outcome.value})" for where, each in failures[:_MOST_PLACES]]
    places += [f"and {len(failures) - _MOST_PLACES} more"] if len(failures) > _MOST_PLACES else []
    reason = wording.value(case.reason or "", 1000)
    lines = [f"In {', '.join(places)}", case.summary or "", reason, *wording.comparison(case)]
    return _Annotation(bool(cell.exit_code), case.id, lines, _source(cell, case), case.line)


def _source(cell: CellResult, case: CaseResult) -> str | None:
    """The case's file from the top of the repository, if it lies in there."""
    suite = cell.suite and ("tests/hooks" if cell.suite.builtin else cell.suite.path)
    if not suite or not case.file:
        return None
    if suite == "tests/hooks" and case.is_in_library_folder:
        suite = "tests"
    path = posixpath.normpath(posixpath.join(suite, case.file))
    return None if path.startswith(("/", "../")) else path
