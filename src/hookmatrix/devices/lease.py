"""Give each card to one cell at a time."""

from __future__ import annotations

import contextlib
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
    cards: Sequence[Card], prefix: Path, taken: Callable[[], set[str]], patience: float, task: Task
) -> Iterator[Card]:
    """Hold the first free card, waiting for one if need be.

    The lock files are named after `prefix`. `taken` gives the cards that containers hold without such a lock.
    The queue behind other cells has no limit, since each of them has one; `patience` limits the wait for the rest.
    """
    wait = task.waiter(f"waiting for a card: {', '.join(map(str, cards))} in use")
    deadline = time.monotonic() + patience
    while True:
        strangers = 0
        for card in cards:
            with contextlib.ExitStack() as held:
                if not all(held.enter_context(Lock(path)).attempt() for path in _lock_files(card, prefix)):
                    continue
                if taken() & {*card.numbers, card.uuid}:
                    strangers += 1
                    continue
                task.say(f"leased card {card}")
                yield card
                return
        if strangers < len(cards):
            deadline = time.monotonic() + patience
        elif time.monotonic() > deadline:
            raise CellError(f"other containers have held every card for {patience:g} s; stop one, or set --cards")
        wait()
        task.cancellation.sleep(1 if strangers else 0)


def _lock_files(card: Card, prefix: Path) -> list[Path]:
    # A UUID is the same in every container that sees the card; a number is not.
    names = [card.uuid] if card.uuid else card.numbers
    return [prefix.with_name(re.sub(r"[^\w-]", "_", f"{prefix.name}-{name}") + ".lock") for name in names]
