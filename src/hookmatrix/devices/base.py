"""What every kind of device provides."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from hookmatrix.matrix.cell import Cell


@dataclass(frozen=True, kw_only=True)
class Host:
    """The machine that holds the cards."""

    root: Path
    environ: Mapping[str, str]
    named_cards: tuple[str, ...] = ()
    remote: bool = False
    runtimes: frozenset[str] = frozenset()

    def path(self, absolute: str) -> Path:
        return self.root / absolute.lstrip("/")


@dataclass(frozen=True, kw_only=True)
class Card:
    """The unit that is leased."""

    numbers: tuple[str, ...]
    """The host's numbers for it. An A3 chip has two."""
    uuid: str | None = None
    seen: bool = True
    """False if the settings named it and this process cannot see its files."""

    def __str__(self) -> str:
        return ",".join(self.numbers)


@dataclass(frozen=True)
class Mount:
    source: str
    target: str
    read_only: bool = True

    @classmethod
    def parse(cls, text: str) -> Mount:
        paths = [part for part in text.split(":") if part.startswith("/")]
        return cls(paths[0], paths[-1], read_only=not text.endswith(":rw"))


@dataclass(frozen=True, kw_only=True)
class Access:
    """How a cell reaches its cards."""

    nodes: tuple[str, ...] = ()
    """As HOST:CONTAINER."""
    mounts: tuple[Mount, ...] = ()
    groups: tuple[str, ...] = ()
    gpus: tuple[str, ...] = ()
    runtime: str | None = None
    container_env: Mapping[str, str] = field(default_factory=dict)
    process_env: Mapping[str, str] = field(default_factory=dict)
    """For a cell that runs outside a container."""


@dataclass(frozen=True)
class Symptom:
    pattern: str
    remedy: str
    busy: bool = False
    """Another card may do."""


class Device(Protocol):
    symptoms: Sequence[Symptom]

    def cards(self, cell: Cell, host: Host) -> list[Card]:
        """The cards that the user allows; none if the device needs none. Raises UnavailableError if it is absent."""

    def examples(self, cell: Cell) -> list[Card]:
        """The cards for a dry run on a machine without any."""

    def access(self, cards: Sequence[Card], cell: Cell, host: Host) -> Access: ...

    def held_by(self, container: Mapping[str, Any]) -> set[str]:
        """The numbers or UUIDs of the cards that an inspected container was given by name."""

    def driver(self, host: Host) -> str | None: ...


def own_nodes(cell: Cell) -> tuple[str, ...]:
    return tuple(node if ":" in node else f"{node}:{node}" for node in cell.nodes or ())


def own_mounts(cell: Cell) -> tuple[Mount, ...]:
    return tuple(map(Mount.parse, cell.mounts or ()))


def container_variable(container: Mapping[str, Any], name: str) -> str:
    entries: list[str] = container["Config"].get("Env") or []
    return next((entry.partition("=")[2] for entry in entries if entry.startswith(f"{name}=")), "")
