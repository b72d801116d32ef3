"""summary.md: the conclusion, the table of cells, and each failure with its command."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator

from hookmatrix.reports import commands, wording
from hookmatrix.reports.github import has_own_problem
from hookmatrix.reports.wording import fenced
from hookmatrix.results.categories import Category
from hookmatrix.results.causes import causes_in
from hookmatrix.results.model import CaseResult, CellResult, Results, Status

# GitHub drops a summary of more than 1 MiB whole. There are nine sections that can grow.
_SECTION_BYTES = 95_000
_MOST_FAILURES = 100
_SCRIPT_SIZE = 8_000


def summary(results: Results, repro: str) -> Iterator[bytes]:
    """`repro` is the command up to its options."""
    yield f"## {'❌' if results.exit_code else '✅'} hookmatrix: {wording.conclusion(results)}\n\n".encode()
    cells = sorted(results.cells, key=lambda cell: (not cell.exit_code, cell.status is Status.NOT_RUN))
    yield b"| Cell | Status | Version | Cases | Time |\n|---|---|---|---|---|\n"
    yield from _section(map(_row, cells), len(cells), "cells")
    if results.earlier:
        yield b"\nNot counted, from earlier runs:\n\n"
        earlier = (f"- Cell {_text(wording.earlier(entry))}\n" for entry in results.earlier)
        yield from _section(earlier, len(results.earlier), "earlier results")

    broken = list(filter(has_own_problem, cells))
    yield from _section((_trouble(cell, repro) for cell in broken), len(broken), "cells with trouble")
    controls = [_failed_control(cell, cases, repro) for cell in cells for cases in cell.failed_controls]
    yield from _section(controls, len(controls), "failed controls")
    # The cells take turns, so that one with a thousand failures does not crowd out the others.
    failures = [cell.own_failures for cell in cells]
    turns = (
        _failure(cell, cases[turn], repro)
        for turn in range(_MOST_FAILURES)
        for cell, cases in zip(cells, failures, strict=True)
        if turn < len(cases)
    )
    yield from _section(itertools.islice(turns, _MOST_FAILURES), sum(map(len, failures)), "failures")
    tables = [_hook_table(title, rows) for cell in cells for title, rows in wording.hook_tables(cell).items()]
    yield from _section(tables, len(tables), "tables of hooks", whole="results.json")
    searches = [_search(cell, case) for cell in cells for case in cell.searches if not case.outcome.unexpected]
    yield from _section(searches, len(searches), "searches")
    differences = [_differences(cell) for cell in cells if wording.cause_tally(cell)]
    yield from _section(differences, len(differences), "cells with recorded differences")
    settings = [_settings(cell) for cell in cells if cell.settings]
    yield from _section(settings, len(settings), "cells with settings")


def _section(blocks: Iterable[str], total: int, noun: str, whole: str = "index.html") -> Iterator[bytes]:
    room = _SECTION_BYTES
    shown = 0
    for block in blocks:
        data = block.encode()
        if len(data) <= room:
            room -= len(data)
            shown += 1
            yield data
    if shown < total:
        yield f"\n**Left out: {total - shown} of {total} {noun}.** `{whole}` has them all.\n".encode()


def _row(cell: CellResult) -> str:
    status = f"**{wording.status(cell)}**" if cell.exit_code else wording.status(cell)
    notes = [wording.tally(cell), cell.reason if cell.status is Status.NOT_RUN else None]
    notes += cell.notes
    modes_not_run = wording.modes_not_run(cell)
    if modes_not_run:
        notes.append(f"modes not run: {', '.join(modes_not_run)}")
    rest = [cell.framework_version or "", "; ".join(filter(None, notes)), wording.times(cell)]
    return f"| {' | '.join([_text(cell.id), status, *map(_text, rest)])} |\n"


def _trouble(cell: CellResult, repro: str) -> str:
    arguments = commands.repro_arguments(cell) if cell.status is Status.ERROR else None
    return _block(f"{_text(cell.id)}: {wording.status(cell)}", None, [cell.reason or ""], repro, arguments)


def _failed_control(cell: CellResult, cases: list[CaseResult], repro: str) -> str:
    title = _text(f"{cell.id}: {wording.failed_control(cases)}")
    lines = [cases[0].reason or "", wording.retries(cases[0])]
    return _block(title, None, lines, repro, commands.repro_arguments(cell, cases[0]))


def _failure(cell: CellResult, case: CaseResult, repro: str) -> str:
    title = f"{_text(cell.id)}: {case.outcome.value}: {_text(case.label)}{'' if cell.exit_code else ' (experimental)'}"
    arguments = commands.repro_arguments(cell, case)
    if case.script:
        script = fenced(wording.value(case.script.rstrip(), _SCRIPT_SIZE), "python")
        return f"\n### {title}\n\n{script}\n\n{fenced(f'{repro} {arguments}', 'sh')}\n"
    lines = [case.reason or "", *wording.comparison(case), wording.retries(case)]
    return _block(title, case.summary, lines, repro, arguments)


def _hook_table(title: str, rows: list[list[str]]) -> str:
    return f"\n### {_text(title)}\n\n{wording.markdown_table(rows[0], rows[1:])}\n"


def _search(cell: CellResult, search: CaseResult) -> str:
    return _block(f"{_text(cell.id)}: {_text(search.label)}", None, (search.reason or "").splitlines(), "", None)


def _differences(cell: CellResult) -> str:
    lines = []
    for cause, cases in causes_in(cell):
        if cause.category is Category.UNSUPPORTED:
            continue
        lines.append(f"- {_text(wording.cause_title(cause))} ({wording.counted(len(cases), 'case')})\n")
        if cause.evidence:
            lines.append(f"  - {wording.in_markdown(wording.evidence(cause))}\n")
    title = f"{_text(cell.id)}: {wording.cause_tally(cell)}, as recorded"
    return f"\n<details><summary>{title}</summary>\n\n{''.join(lines)}\n</details>\n"


def _settings(cell: CellResult) -> str:
    lines = [f"- {_text(f'{name} = {value}')}\n" for name, value in cell.settings.items()]
    title = f"{_text(cell.id)}: {wording.counted(len(lines), 'setting')} of the framework"
    return f"\n<details><summary>{title}</summary>\n\n{''.join(lines)}\n</details>\n"


def _block(title: str, requires: str | None, lines: list[str], repro: str, arguments: str | None) -> str:
    evidence = "\n".join(wording.value(line, 1500) for line in lines if line)
    parts = [
        f"### {title}",
        requires and f"**Requires:** {_text(requires)}",
        evidence and fenced(evidence, "text"),
        arguments and fenced(f"{repro} {arguments}", "sh"),
    ]
    return "".join(f"\n{part}\n" for part in parts if part)


def _text(text: str) -> str:
    return wording.in_markdown(wording.value(text, 300))
