"""Finding a smaller program that fails in the same way."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable

from hookmatrix_cell.programs import edits
from hookmatrix_cell.programs.model import Program


def shrink(program: Program, still_fails: Callable[[Program], bool], seconds: float) -> Program:
    """Apply edits until none helps, or until the time is up."""
    deadline = time.monotonic() + seconds
    tried = {program}

    def apply(edit: edits.Edit, program: Program) -> Program:
        # After a success, go on from the same position: the candidates before it have just failed.
        position = 0
        candidates = edit(program)
        while time.monotonic() < deadline:
            candidate = next(candidates, None)
            if candidate is None:
                break
            candidate = edits.tidied(candidate)
            is_new = candidate not in tried
            tried.add(candidate)
            if is_new and still_fails(candidate):
                program = candidate
                candidates = itertools.islice(edit(program), position, None)
            else:
                position += 1
        return program

    before = None
    while program != before:
        before = program
        for edit in edits.STRUCTURAL:
            program = apply(edit, program)
    for edit in edits.COSMETIC:
        program = apply(edit, program)
    renumbered = next(edits.renumber(program))
    return renumbered if renumbered != program and still_fails(renumbered) else program
