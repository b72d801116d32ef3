"""What every kind of device provides."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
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
    in_containers: bool = False
    """Whether cells run in containers there."""
    runtimes: frozenset[str] = frozenset()

    def path(self, absolute: str) -> Path:
        return self.root / absolute.lstrip("/")

    def has(self, absolute: str) -> bool:
        try:
            self.path(absolute).stat()
        except PermissionError:
            return True  # below a driver's folder that is closed to this user, and open to the engine
        except OSError:
            return False
        return True

    def nodes_at(self, absolute: str) -> list[str]:
        """That node, or those in it if it is a folder."""
        path = self.path(absolute)
        if not os.path.isdir(path):  # noqa: PTH112  (Path.is_dir raises below a closed folder)
            return [absolute]
        return sorted(f"{absolute}/{node.name}" for node in path.glob("*") if not node.is_dir())

    def groups_of(self, nodes: Iterable[str]) -> tuple[str, ...]:
        """The groups that may open those of the nodes that can be looked at."""
        groups = set()
        for node in nodes:
            with contextlib.suppress(OSError):
                groups.add(str(self.path(node).stat().st_gid))
        return tuple(sorted(groups))


@dataclass(frozen=True, kw_only=True)
class Card:
    """The unit that is leased."""

    numbers: tuple[str, ...]
    """The host's numbers for it. An A3 chip has two."""
    uuid: str | None = None
    seen: bool = True
    """False if the settings named it and this process cannot see its files."""

    @property
    def names(self) -> set[str]:
        """Each way in which a container may have been given it."""
        return {*self.numbers, self.uuid} if self.uuid else set(self.numbers)

    def __str__(self) -> str:
        return ",".join(self.numbers)


@dataclass(frozen=True)
class Mount:
    source: str
    target: str
    read_only: bool = True

    @classmethod
    def parse(cls, text: str) -> Mount:
        paths = text.removesuffix(":ro").removesuffix(":rw")
        source, _, target = paths.partition(":/")
        return cls(source, f"/{target}" if target else source, read_only=not text.endswith(":rw"))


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
    """The cause is this card's, so another may do."""


class Device(Protocol):
    """A kind of device overrides those methods with a body that apply to it."""

    symptoms: Sequence[Symptom] = ()

    def present(self, cell: Cell, host: Host) -> list[Card]:
        """Every card that the host shows, whatever the user allows."""

    def cards(self, cell: Cell, host: Host) -> list[Card]:
        """The cards that the user allows; none if the device needs none. Raises UnavailableError if it is absent."""

    def examples(self, cell: Cell) -> list[Card]:
        """The cards for a dry run on a machine without any."""

    def access(self, cards: Sequence[Card], cell: Cell, host: Host) -> Access: ...

    def held_by(self, container: Mapping[str, Any]) -> set[str]:
        """The numbers or UUIDs of the cards that an inspected container was given by name."""

    def driver(self, host: Host) -> str | None:
        return None

    def check_image(self, cell: Cell) -> None:
        """Raise UnavailableError if the cell's image is for other cards."""
        return

    def suited(self, cards: list[Card], cell: Cell, host: Host) -> list[Card]:
        """Those of the cards that the cell's packages can run on. Raise UnavailableError if there is none."""
        return cards

    def warnings(self, cell: Cell, host: Host) -> list[str]:
        """What may keep the cell from working on this host."""
        return []


def own_nodes(cell: Cell) -> tuple[str, ...]:
    return tuple(node if ":" in node else f"{node}:{node}" for node in cell.nodes or ())


def own_mounts(cell: Cell) -> tuple[Mount, ...]:
    return tuple(map(Mount.parse, cell.mounts or ()))


def container_variable(container: Mapping[str, Any], name: str) -> str:
    entries: list[str] = container["Config"].get("Env") or []
    return next((entry.partition("=")[2] for entry in entries if entry.startswith(f"{name}=")), "")
