"""Expand frameworks, devices and versions into cells."""

from __future__ import annotations

import dataclasses
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import Version

from hookmatrix.errors import suggest
from hookmatrix.matrix.cell import PLACEHOLDER, TEMPLATED, Cell, normal_name
from hookmatrix.matrix.document import Document, Location
from hookmatrix.matrix.schema import Block, Exclusion, MatrixFile
from hookmatrix.system.files import short_hash
from hookmatrix_cell.frameworks import FRAMEWORKS, full_spec
from hookmatrix_cell.protocol.stack import DEVICES, check_device_type, mistyped_device

MAX_CELLS = 2048
# The first four have hashes of their own, and the others cannot change what a case observes.
_NOT_HASHED = (
    "suite",
    "install",
    "expectations",
    "extra_cases",
    "case_timeout",
    "cell_timeout",
    "runner",
    "runner_engine",
    "shards",
)

Layer = tuple[Location, Block]


@dataclass
class _Merged:
    """Blocks laid over each other, and where the winning value of each key was written."""

    values: dict[str, Any] = field(default_factory=dict)
    origins: dict[str, Location] = field(default_factory=dict)

    @classmethod
    def of(cls, layers: Iterable[Layer]) -> _Merged:
        merged = cls()
        for location, block in layers:
            for key, value in block.model_dump(exclude_unset=True).items():
                if key == "indexes":
                    value = {canonicalize_name(package): index for package, index in value.items()}
                if isinstance(value, dict):
                    both = merged.values.get(key, {}) | value
                    value = {name: item for name, item in both.items() if item is not None}
                merged.values[key] = tuple(value) if isinstance(value, list) else value
                merged.origins[key] = (*location, key)
        return merged


class Expansion:
    def __init__(self, document: Document, matrix: MatrixFile, chip: str | None) -> None:
        self.document = document
        self.matrix = matrix
        self.chip = chip
        self.devices = self._named("devices", "device", matrix.devices)
        self.frameworks = self._named("frameworks", "framework", matrix.frameworks)
        self.overrides = self._named("cells", "cell", matrix.cells)

    def cells(self) -> list[Cell]:
        cells: list[Cell] = []
        excluding: set[int] = set()
        names: set[str] = set()
        for framework, device in itertools.product(self.frameworks, self.devices):
            for cell, merged in self._variants(framework, device):
                if cell.id in names:
                    message = f"two cells would both be named {cell.id}; rename the device or the framework"
                    raise self.document.error(self.devices[device][0], message)
                names.add(cell.id)
                if len(names) > MAX_CELLS:
                    raise self.document.error(("frameworks",), f"over {MAX_CELLS} cells; list fewer versions")
                rules = {index for index, rule in enumerate(self.matrix.exclude) if _matches(rule, cell)}
                excluding |= rules
                if not rules:
                    cells.append(self._completed(cell, merged))
        for name, (location, _) in self.overrides.items():
            if name not in names:
                raise self.document.error(location, f'no cell is named "{name}"; {suggest(name, sorted(names))}')
        unused = set(range(len(self.matrix.exclude))) - excluding
        if unused:
            raise self.document.error(("exclude", min(unused)), "this exclude matches no cell; correct or remove it")
        if not cells:
            raise self.document.error(("exclude",), "every cell is excluded; narrow the excludes")
        defined = {name for cell in cells for name in cell.extra_modes}.union(self.frameworks, self.devices)
        custom_names = tuple(sorted(defined.difference(FRAMEWORKS, DEVICES)))
        return [dataclasses.replace(cell, custom_names=custom_names) for cell in cells]

    def _named(self, key: str, noun: str, blocks: Mapping[str, Block]) -> dict[str, Layer]:
        named: dict[str, Layer] = {}
        for written, block in blocks.items():
            name = normal_name(written)
            if key != "cells" and not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name):
                message = f'"{written}" cannot name a {noun}; start with a letter, and use letters, digits and _'
                raise self.document.error((key, written), message)
            if name in named:
                message = f'"{written}" and "{named[name][0][-1]}" are the same {noun}; keep one of the two'
                raise self.document.error((key, written), message)
            named[name] = ((key, written), block)
        return named

    def _variants(self, framework: str, device: str) -> Iterator[tuple[Cell, _Merged]]:
        name = f"{framework}_{device}"
        at_the_top = self.matrix.model_dump(include={"suite", "install", "expectations"}, exclude_unset=True)
        top = Block.model_construct(**at_the_top)
        layers = [((), top), (("defaults",), self.matrix.defaults), self.devices[device], self.frameworks[framework]]
        layers += [self.overrides[name]] if name in self.overrides else []
        shared = _Merged.of(layers)
        versions, pythons = self._axis(shared, "version"), self._axis(shared, "python")
        for version, python in itertools.product(versions, pythons):
            cell_id = name + (f"-{version}" if version != versions[0] else "").lower()
            cell_id += f"-py{python}" if python != pythons[0] else ""
            merged = shared
            if cell_id != name and cell_id in self.overrides:
                location, block = self.overrides[cell_id]
                fixed_by_name = {"version", "python"} & block.model_fields_set
                if fixed_by_name:
                    key = min(fixed_by_name)
                    raise self.document.error((*location, key), f'{cell_id} has its "{key}" by name; set it on {name}')
                merged = _Merged.of([*layers, (location, block)])
            yield Cell(id=cell_id, framework=framework, device=device, version=version, python=python), merged

    def _axis(self, merged: _Merged, key: str) -> list[str | None]:
        seen: set[Version] = set()
        for index, value in enumerate(merged.values.get(key, ())):
            if Version(value) in seen:
                message = f"{key} {value} is listed twice, which gives two cells one name; remove one"
                raise self.document.error((*merged.origins[key], index), message)
            seen.add(Version(value))
        return list(merged.values.get(key) or [None])

    def _completed(self, bare: Cell, merged: _Merged) -> Cell:
        values = merged.values | merged.values.get("limits", {}) | {"version": bare.version, "python": bare.python}
        values.pop("limits", None)
        values["entry_hash"] = short_hash({key: value for key, value in values.items() if key not in _NOT_HASHED})
        values["has_own_card_count"] = "card_count" in values
        values["suite"] = self._path(values["suite"]) if values.get("suite") else None
        values["expectations"] = tuple(map(self._path, values.get("expectations", ())))
        values["extra_cases"] = tuple(map(self._path, values.get("extra_cases", ())))
        if values.get("install"):
            values["matrix_folder"] = self.document.path.parent.absolute()
        if values.get("mounts"):
            values["mounts"] = tuple(map(self._mount, values["mounts"]))
        extra_modes = values.get("extra_modes", {})
        values["extra_modes"] = {name: mode["like"] for name, mode in extra_modes.items()}
        keywords = {name: _compile_keywords(mode) for name, mode in extra_modes.items()}
        values["mode_options"] = {name: given for name, given in keywords.items() if given}
        if self.chip and (values.get("chip") or bare.device == "npu"):
            values["chip"] = self.chip
        cell = Cell(id=bare.id, framework=bare.framework, device=bare.device, **values)

        self._check_framework(cell)
        self._check_device(cell, merged)
        self._check_modes(cell, merged)
        if not cell.packages and not cell.image:
            message = f'{cell.id} installs no framework; give it "packages" or a ready-made "image"'
            raise self.document.error(self.frameworks[cell.framework][0], message)
        return self._filled(cell, merged)

    def _check_framework(self, cell: Cell) -> None:
        if cell.framework not in FRAMEWORKS and not cell.adapter:
            location = self.frameworks[cell.framework][0]
            message = f'unknown framework "{location[-1]}"; {suggest(cell.framework, FRAMEWORKS)}'
            raise self.document.error(location, f'{message} (a framework of your own needs an "adapter")')

    def _check_device(self, cell: Cell, merged: _Merged) -> None:
        meant = mistyped_device(cell.device)
        if meant and not (cell.device_type or cell.setup or cell.card_nodes):
            location = self.devices[cell.device][0]
            message = f'unknown device "{location[-1]}"; did you mean "{meant}"? If not, give it a "device_type"'
            raise self.document.error(location, message)
        try:
            check_device_type(cell.device, cell.device_type)
        except ValueError as error:
            raise self.document.error(merged.origins["device_type"], str(error)) from None

    def _check_modes(self, cell: Cell, merged: _Merged) -> None:
        spec = full_spec(cell.framework)
        for count, name in enumerate(cell.extra_modes, 1):
            so_far = dataclasses.replace(cell.stack, extra_modes=cell.stack.extra_modes[:count], mode_options=())
            try:
                spec.on(so_far)
            except ValueError as error:
                raise self.document.error((*merged.origins["extra_modes"], name), str(error)) from None
        for index, mode in enumerate(cell.modes):
            if cause := spec.why_absent(mode, cell.stack):
                raise self.document.error((*merged.origins["modes"], index), f"{cell.id}: {cause}")
            if cell.known_modes and mode not in cell.known_modes:
                message = f'{cell.framework} has no mode "{mode}"; {suggest(mode, cell.known_modes)}'
                raise self.document.error((*merged.origins["modes"], index), message)

    def _filled(self, cell: Cell, merged: _Merged) -> Cell:
        known = {"version": cell.version, "python": cell.python, "chip": cell.chip}
        used: set[str] = set()
        for key in TEMPLATED:
            for name in PLACEHOLDER.findall(str(getattr(cell, key))):
                used.add(name)
                allowed = [*known, "arch", *(["cache", "environment_cache"] if key == "env" else [])]
                if name not in allowed:
                    message = f'unknown placeholder "{{{name}}}" in {key}; {suggest(name, allowed)}'
                    raise self.document.error(merged.origins[key], message)
                if name in known and not known[name]:
                    message = f'{key} uses "{{{name}}}", but {cell.id} has no {name}; set "{name}"'
                    raise self.document.error(merged.origins[key], message)
        if cell.version and "version" not in used and not cell.image:
            message = f'{cell.id} would not install version {cell.version}; pin its package with "=={{version}}"'
            raise self.document.error(merged.origins["packages"], message)
        return cell.filled(**{name: value for name, value in known.items() if value})

    def _mount(self, text: str) -> str:
        """With an absolute path on the host."""
        if text.startswith("/"):
            return text
        source, _, rest = text.partition(":")
        return f"{os.path.normpath(self._path(source))}:{rest}"

    def _path(self, text: str) -> Path:
        return self.document.path.parent / Path(text).expanduser()


def _compile_keywords(extra_mode: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in extra_mode.items() if key != "like" and value is not None}


def _matches(rule: Exclusion, cell: Cell) -> bool:
    if rule.version and not (cell.version and Version(rule.version) == Version(cell.version)):
        return False
    return all(getattr(rule, key) in (None, getattr(cell, key)) for key in ("framework", "device", "python"))
