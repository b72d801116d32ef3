"""Give each card to one cell at a time."""

from __future__ import annotations

import contextlib
import random
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from hookmatrix.devices.base import Card
from hookmatrix.errors import CellError
from hookmatrix.system.locks import Lock
from hookmatrix.system.task import Task

Holders = Callable[[], Mapping[str, str]]
"""Gives, for the number or UUID of each card that a container holds without a lock, that container's name."""


@contextlib.contextmanager
def lease(
    cards: Sequence[Card], count: int, prefix: Path, holders: Holders, patience: float, task: Task, spare: int = 0
) -> Iterator[list[Card]]:
    """Hold the first `count` free cards, waiting for them if need be, and up to `spare` more that are free then.

    The lock files are named after `prefix`.
    The queue behind other cells has no limit, since each of them has one; `patience` limits the wait for the rest.
    """
    wait = None
    deadline = time.monotonic() + patience
    while True:
        # A cell waits with no card in hand, so two that each need several cannot block each other.
        with contextlib.ExitStack() as held:
            free, in_containers = _take_free(cards, count + spare, prefix, holders, held)
            if len(free) >= count:
                task.say(f"leased card {' '.join(map(str, free))}")
                yield free
                return
        by_whom = ", ".join(f"{name} has card {card}" for card, name in in_containers.items())
        if len(cards) - len(in_containers) >= count:
            deadline = time.monotonic() + patience
        elif time.monotonic() > deadline:
            which = "every card" if len(in_containers) == len(cards) else "too many cards"
            raise CellError(
                f"other containers have held {which} for {patience:g} s ({by_whom}); "
                "stop one, or name the cards to use all the same with --cards"
            )
        if wait is None:
            reason = f"waiting for a card: {', '.join(map(str, cards))} in use"
            wait = task.waiter(f"{reason} ({by_whom})" if by_whom else reason)
        wait()
        # The random part keeps two such cells from taking one card each, over and over.
        task.cancellation.sleep(random.uniform(0, 0.1) + (1 if in_containers else 0))


def _take_free(
    cards: Sequence[Card], count: int, prefix: Path, holders: Holders, held: contextlib.ExitStack
) -> tuple[list[Card], dict[Card, str]]:
    """Lock up to `count` cards. Return them, and those that were passed over, each with the container that has it."""
    free: list[Card] = []
    in_containers: dict[Card, str] = {}
    for card in cards:
        if len(free) == count:
            break
        with contextlib.ExitStack() as locks:
            if not all(locks.enter_context(Lock(path)).attempt() for path in _lock_files(card, prefix)):
                continue
            names = [name for claim, name in holders().items() if claim in card.names]
            if names:
                in_containers[card] = names[0]
                continue
            held.enter_context(locks.pop_all())
            free.append(card)
    return free, in_containers


def _lock_files(card: Card, prefix: Path) -> list[Path]:
    # A UUID is the same in every container that sees the card; a number is not.
    names = [card.uuid] if card.uuid else card.numbers
    return [prefix.with_name(re.sub(r"[^\w-]", "_", f"{prefix.name}-{name}") + ".lock") for name in names]
