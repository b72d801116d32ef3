"""What watched processes write and a report reads: one file of JSON lines for each process, in one folder."""

from __future__ import annotations

import dataclasses
import enum
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

SUFFIX = ".jsonl"
MOST_TARGETS = 100
_STARTUP = Path(__file__).parents[1] / "watch" / "startup"


class Seen(str, enum.Enum):
    """The kinds of finding, and then the kinds of note."""

    BYPASSED = "bypassed"
    LEFT_BEHIND = "left-behind"
    RECOMPUTED = "recomputed"
    PILED_UP = "piled-up"
    UNPAIRED = "unpaired"
    USED_WITHOUT_CALL = "used-without-call"
    COMPILED_IN = "compiled-in"

    @property
    def is_finding(self) -> bool:
        return self in (Seen.BYPASSED, Seen.LEFT_BEHIND)


class Place(NamedTuple):
    """The line that did something, and the user's line that led to it. They differ inside a library."""

    file: str
    line: int
    user_file: str
    user_line: int


@dataclass(kw_only=True)
class Row:
    """The hooks of one kind that one line registered. A record holds the counts since the one before it."""

    place: Place
    framework: str
    kind: str
    """The name of the function that registers."""
    via: str = ""
    """The framework's own line, as FILE:LINE, if that registered the hook."""
    function: str = ""
    """Where the first hook's function is defined, as FILE:LINE."""
    is_loaded: bool = False
    """Whether the hooks came with a module from another process. The place is then the one that loaded it."""
    targets: list[str] = field(default_factory=list)
    all_calls_counted: bool = True
    registered: int = 0
    removed: int = 0
    freed: int = 0
    """Those that were still there when their module or tensor was freed."""
    calls: int = 0

    @property
    def key(self) -> tuple[Place, str, str, str, str]:
        return self.place, self.framework, self.kind, self.via, self.function if self.is_loaded else ""

    @property
    def remaining(self) -> int:
        return self.registered - self.removed - self.freed

    def take_counts(self) -> Row:
        taken = dataclasses.replace(self)
        # Another thread may have counted meanwhile.
        self.registered -= taken.registered
        self.removed -= taken.removed
        self.freed -= taken.freed
        self.calls -= taken.calls
        return taken

    def add(self, other: Row) -> None:
        self.targets = list(dict.fromkeys(self.targets + other.targets))[:MOST_TARGETS]
        self.all_calls_counted &= other.all_calls_counted
        self.registered += other.registered
        self.removed += other.removed
        self.freed += other.freed
        self.calls += other.calls


class Error(NamedTuple):
    """An error after which a hook is left behind only if a removal was skipped. That is read from the source."""

    registering_line: int
    """In the function in which the error happened."""
    was_caught: bool = False
    """By that same function."""
    is_registrar: bool = False
    """Whether that line calls the framework itself, and so gets the handle."""


@dataclass(frozen=True, kw_only=True)
class Sighting:
    """A finding or a note."""

    kind: Seen
    place: Place
    """Where the hook was registered."""
    at: Place
    """Where it happened."""
    framework: str
    hook: str
    target: str
    message: str
    cause: str | None = None
    loaded_function: str = ""
    """The `function` of the hook's row, if that is loaded."""
    error: Error | None = None

    @property
    def key(self) -> tuple[Seen, Place, Place, str, str, Error | None]:
        return self.kind, self.place, self.at, self.hook, self.message, self.error


@dataclass(frozen=True, kw_only=True)
class Limit:
    """Something that could not be seen. After a failure, to have found nothing is not a pass."""

    text: str
    is_failure: bool = False


Record = Row | Sighting | Limit


def as_json(record: Record) -> dict[str, Any]:
    return {"record": type(record).__name__, **vars(record)}


def _from_json(fields: dict[str, Any]) -> Record:
    name = fields.pop("record")
    if name == Limit.__name__:
        return Limit(**fields)
    fields["place"] = Place(*fields["place"])
    if name == Row.__name__:
        return Row(**fields)
    fields["kind"] = Seen(fields["kind"])
    fields["at"] = Place(*fields["at"])
    fields["error"] = fields["error"] and Error(*fields["error"])
    return Sighting(**fields)


def variables_to_watch(folder: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """With these, each Python that starts is watched and writes its log into the folder."""
    path = os.pathsep.join(filter(None, [str(_STARTUP), environment.get("PYTHONPATH")]))
    return {"_HOOKMATRIX_WATCH": str(folder), "PYTHONPATH": path}


class Logs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._read_up_to: dict[Path, int] = {}
        self.unfinished: set[Path] = set()
        """The logs of processes that still run, or that were killed."""

    @property
    def has_started(self) -> bool:
        return (self._folder / "started").exists()

    def read(self) -> list[Record]:
        """The records that are new since the last call."""
        records = []
        for path in sorted(self._folder.glob(f"*{SUFFIX}")):
            with path.open("rb") as file:
                file.seek(self._read_up_to.get(path, 0))
                for line in file:
                    if not line.endswith(b"\n"):
                        break  # it is being written
                    self._read_up_to[path] = file.tell()
                    if line.strip():
                        self.unfinished.add(path)
                        records.append(_from_json(json.loads(line)))
                    else:
                        self.unfinished.discard(path)
        return records
