"""One framework on one device, with every setting resolved."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hookmatrix.system.platforms import Platform
from hookmatrix_cell.frameworks import FRAMEWORKS, slow_modes_among
from hookmatrix_cell.protocol.stack import Stack


@dataclass(frozen=True, kw_only=True)
class Cell:
    """The fields are the keys of `schema.Block` and `schema.Limits`, which describe them."""

    id: str
    framework: str
    device: str
    version: str | None = None
    python: str | None = None
    platforms: tuple[str, ...] = ()
    base_image: str | None = None
    image: str | None = None
    packages: tuple[str, ...] = ()
    test_packages: tuple[str, ...] = ()
    indexes: Mapping[str, str] = field(default_factory=dict)
    system_packages: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    source: tuple[str, ...] = ()
    memory: str | None = None
    cpus: float | None = None
    shm: str = "1g"
    case_timeout: float = 300
    cell_timeout: float = 3600
    modes: tuple[str, ...] = ()
    extra_modes: Mapping[str, str] = field(default_factory=dict)
    """For each back end, the mode that it is like."""
    mode_options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """For some of those, its keywords for torch.compile."""
    extra_cases: tuple[Path, ...] = ()
    deselect: tuple[str, ...] = ()
    adapter: str | None = None
    device_type: str | None = None
    setup: tuple[str, ...] = ()
    card_nodes: str | None = None
    visible_variable: str | None = None
    suite: Path | None = None
    install: tuple[str, ...] = ()
    matrix_folder: Path | None = None
    """Where the paths in `install` start."""
    expectations: tuple[Path, ...] = ()
    experimental: bool = False
    chip: str | None = None
    mounts: tuple[str, ...] | None = None
    nodes: tuple[str, ...] | None = None
    card_count: int = 1
    user: str | None = None
    runner: tuple[str, ...] = ()
    runner_engine: str = "docker"
    shards: int = 1
    entry_hash: str = ""
    """Of what the matrix file says of the cell, whatever settings are laid over that."""
    has_own_card_count: bool = False
    """Whether the matrix sets `card_count`. The cell then leases no more cards than that."""
    custom_names: tuple[str, ...] = ()
    """The frameworks, devices and modes that the whole matrix defines, which any expectations file may name."""
    libraries: bool = False
    """The setting of that name."""
    constraints: tuple[str, ...] = ()
    """Versions to hold dependencies at. Only `repro` sets them, to rebuild what a run recorded."""

    @property
    def name(self) -> str:
        """The id without the suffix of a further version."""
        return f"{self.framework}_{self.device}"

    @property
    def stack(self) -> Stack:
        return Stack(
            framework=self.framework,
            device=self.device,
            device_type=self.device_type,
            setup=self.setup,
            adapter=self.adapter,
            extra_modes=tuple(self.extra_modes.items()),
            mode_options=tuple((name, json.dumps(options)) for name, options in self.mode_options.items()),
            slow_modes=slow_modes_among(self.framework, self.modes),
        )

    @property
    def known_modes(self) -> tuple[str, ...]:
        """The modes that exist in the cell. Empty for a user's framework, whose modes only its adapter knows."""
        if self.framework not in FRAMEWORKS:
            return ()
        return FRAMEWORKS[self.framework].on(self.stack).mode_names

    @property
    def description(self) -> str:
        framework = f"{self.framework} {self.version}" if self.version else self.framework
        details = [self.chip, self.python and f"Python {self.python}", self.experimental and "experimental"]
        return ", ".join([f"{framework} on {self.device}", *(detail for detail in details if detail)])

    @property
    def requirements(self) -> tuple[str, ...]:
        """Everything to install. The cell side always needs pytest and NumPy."""
        return tuple(dict.fromkeys([*self.packages, *self.test_packages, "pytest", "numpy"]))

    def supports(self, platform: Platform) -> bool:
        return not self.platforms or str(platform) in self.platforms

    def filled(self, **values: str) -> Cell:
        """This cell with the given placeholders replaced."""
        return dataclasses.replace(self, **{key: fill(getattr(self, key), values) for key in TEMPLATED})


TEMPLATED = ("base_image", "image", "packages", "test_packages", "indexes", "system_packages", "env", "runner")
PLACEHOLDER = re.compile(r"(?<!\$)\{([A-Za-z_]\w*)\}")


def fill(value: Any, values: Mapping[str, str]) -> Any:
    if isinstance(value, str):
        return PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), value)
    if isinstance(value, tuple):
        return tuple(fill(item, values) for item in value)
    if isinstance(value, Mapping):
        return {key: fill(item, values) for key, item in value.items()}
    return value


def normal_name(name: str) -> str:
    """A cell's name as people type it, `Torch-NPU`, in its one spelling."""
    return re.sub(r"^([a-z]+)-(?=[a-z*])", r"\1_", name.strip().lower())
