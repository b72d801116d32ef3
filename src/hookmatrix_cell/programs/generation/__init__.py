"""Drawing programs. A drawn program need not be valid: the reference says which are."""

from __future__ import annotations

import random
from collections.abc import Callable

from hookmatrix_cell.programs.generation.draft import Draft
from hookmatrix_cell.programs.generation.steps import draw_steps
from hookmatrix_cell.programs.model import Program


def numbered_program(
    seed: int, number: int, features: frozenset[str], *, compiles: bool, saves: bool = False
) -> Program:
    """One program of a seed's sequence. It depends on no other, so shards can share the sequence out."""
    # Of all its methods, Python promises to keep only the results of `random` from one release to the next.
    fraction = random.Random(f"{seed} {number}").random
    return draw_program(lambda limit: int(fraction() * limit), features, compiles=compiles, saves=saves)


def draw_program(
    below: Callable[[int], int], features: frozenset[str], *, compiles: bool, saves: bool = False
) -> Program:
    """A program that uses some of the features. `below(n)` makes each choice, as a number from 0 to n - 1."""
    draft = Draft(below, features, compiles=compiles, saves=saves)
    steps = draw_steps(draft)
    return Program(steps=tuple(steps), classes=tuple(draft.classes.values()), hooks=tuple(draft.hooks))
