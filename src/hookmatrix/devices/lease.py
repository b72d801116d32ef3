"""Give each card to one cell at a time."""

from __future__ import annotations

import contextlib
import random
import re
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from hookmatrix.devices.base import Card
from hookmatrix.errors import CellError
from hookmatrix.system.locks import Lock
from hookmatrix.system.task import Task


@contextlib.contextmanager
def lease(
    cards: Sequence[Card], count: int, prefix: Path, taken: Callable[[], set[str]], patience: float, task: Task
) -> Iterator[list[Card]]:
    """Hold the first `count` free cards, waiting for them if need be.

    The lock files are named after `prefix`. `taken` gives the cards that containers hold without such a lock.
    The queue behind other cells has no limit, since each of them has one; `patience` limits the wait for the rest.
    """
    wait = task.waiter(f"waiting for a card: {', '.join(map(str, cards))} in use")
    deadline = time.monotonic() + patience
    while True:
        # A cell waits with no card in hand, so two that each need several cannot block each other.
        with contextlib.ExitStack() as held:
            free, in_containers = _take_free(cards, count, prefix, taken, held)
            if len(free) == count:
                task.say(f"leased card {' '.join(map(str, free))}")
                yield free
                return
        if len(cards) - in_containers >= count:
            deadline = time.monotonic() + patience
        elif time.monotonic() > deadline:
            which = "every card" if in_containers == len(cards) else "too many cards"
            raise CellError(f"other containers have held {which} for {patience:g} s; stop one, or set --cards")
        wait()
        # The random part keeps two such cells from taking one card each, over and over.
        task.cancellation.sleep(random.uniform(0, 0.1) + (1 if in_containers else 0))


def _take_free(
    cards: Sequence[Card], count: int, prefix: Path, taken: Callable[[], set[str]], held: contextlib.ExitStack
) -> tuple[list[Card], int]:
    """Lock up to `count` cards. Return them, and how many others were passed over because a container has them."""
    free: list[Card] = []
    in_containers = 0
    for card in cards:
        if len(free) == count:
            break
        with contextlib.ExitStack() as locks:
            if not all(locks.enter_context(Lock(path)).attempt() for path in _lock_files(card, prefix)):
                continue
            if taken() & {*card.numbers, card.uuid}:
                in_containers += 1
                continue
            held.enter_context(locks.pop_all())
            free.append(card)
    return free, in_containers


def _lock_files(card: Card, prefix: Path) -> list[Path]:
    # A UUID is the same in every container that sees the card; a number is not.
    names = [card.uuid] if card.uuid else card.numbers
    return [prefix.with_name(re.sub(r"[^\w-]", "_", f"{prefix.name}-{name}") + ".lock") for name in names]
