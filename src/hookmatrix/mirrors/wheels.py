"""The packages in local find-links folders that a cell can use, and the vendor indexes that they make needless."""

from __future__ import annotations

import dataclasses
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.tags import Tag, compatible_tags, cpython_tags
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from hookmatrix.mirrors.sources import Sources
from hookmatrix.system import redaction
from hookmatrix.system.platforms import Platform


@dataclass(frozen=True)
class Target:
    platform: Platform
    python: str | None
    """None if the cell does not say, which leaves this interpreter's as the best guess."""

    @property
    def _version(self) -> tuple[int, ...]:
        return tuple(map(int, self.python.split("."))) if self.python else sys.version_info[:2]

    def requirements(self, texts: Iterable[str]) -> list[Requirement]:
        """Those whose markers hold here."""
        python = ".".join(map(str, self._version))
        macos = self.platform.system == "macos"
        environment = {
            "sys_platform": "darwin" if macos else "linux",
            "platform_system": "Darwin" if macos else "Linux",
            "platform_machine": self.platform.machine,
            "python_version": python,
            "python_full_version": f"{python}.0",
        }
        return [found for found in map(Requirement, texts) if not found.marker or found.marker.evaluate(environment)]

    def accepts(self, tags: Iterable[Tag]) -> bool:
        version = self._version
        name = f"cp{version[0]}{version[1]}"
        interpreters = {*cpython_tags(version, [name], ["any"]), *compatible_tags(version, name, ["any"])}
        machine = self.platform.machine
        pattern = (
            rf"macosx_.*_({machine}|universal2)" if self.platform.system == "macos" else rf"(many)?linux.*_{machine}"
        )
        return any(
            Tag(tag.interpreter, tag.abi, "any") in interpreters and re.fullmatch(f"any|{pattern}", tag.platform)
            for tag in tags
        )


def local_packages(sources: Sources, requirements: Iterable[str], target: Target) -> dict[Path, str]:
    """The files that could serve the requirements or their dependencies, each with its project's name."""
    wanted = target.requirements(requirements)
    return {
        path: name
        for path, name, version in _candidates(sources, target)
        if all(r.specifier.contains(version, prereleases=True) for r in wanted if canonicalize_name(r.name) == name)
    }


def state_of(sources: Sources, target: Target) -> list[object]:
    """A value that changes with the indexes, and with each local package. A folder can be too large to hash."""
    files = []
    for path, _, _ in _candidates(sources, target):
        status = path.stat()
        files.append((path.name, status.st_ino, status.st_size, status.st_mtime_ns))
    addresses = [sources.index or "", *sources.extra_indexes, *sources.find_links]
    return [list(map(redaction.without_login, addresses)), sources.no_index, files]


def pin_of(path: Path) -> str:
    """The requirement that a local package stands for, spelled as uv's resolver spells it."""
    name, version, _ = _parse(path)
    return f"{name}=={version}"


def with_vendor_indexes(sources: Sources, indexes: Mapping[str, str], at_hand: Iterable[str]) -> Sources:
    """Add the vendor's index for each package that no local file provides."""
    if sources.no_index:
        return sources
    needed = {package: indexes[package] for package in sorted(set(indexes) - set(at_hand))}
    for index in needed.values():
        redaction.remember(index)
    return dataclasses.replace(sources, vendor_indexes=needed)


def _candidates(sources: Sources, target: Target) -> Iterator[tuple[Path, str, Version]]:
    for folder in sources.folders:
        for path in sorted(folder.iterdir()) if folder.is_dir() else [folder]:
            try:
                name, version, tags = _parse(path)
            except ValueError:
                continue
            if path.is_file() and (tags is None or target.accepts(tags)):
                yield path, name, version


def _parse(path: Path) -> tuple[str, Version, frozenset[Tag] | None]:
    """A source archive has no tags."""
    if path.suffix == ".whl":
        name, version, _, tags = parse_wheel_filename(path.name)
        return name, version, tags
    name, version = parse_sdist_filename(path.name)
    return name, version, None
