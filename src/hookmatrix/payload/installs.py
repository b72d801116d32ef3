"""What --install, the matrix and a suite's requirements put on top of a cell's environment."""

from __future__ import annotations

import dataclasses
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from hookmatrix.errors import UsageError
from hookmatrix.matrix.cell import Cell
from hookmatrix.payload.folders import copy_entry, entries_hash, entries_of
from hookmatrix.payload.libraries import library_pins
from hookmatrix.payload.project import Project
from hookmatrix.payload.requirements import INCLUDE, name_in, read_groups, read_requirements
from hookmatrix.results.model import with_extras
from hookmatrix.system import redaction, resources
from hookmatrix.system.files import file_hash, link_or_copy, short_hash

_ARCHIVES = (".whl", ".tar.gz", ".zip")
_EDITABLE = re.compile(r"^(-e|--editable)[\s=]*")
_EXTRAS = re.compile(r"(.+?)\s*\[([\w\s,.-]*)\]")


@dataclass(frozen=True, kw_only=True)
class Install:
    kind: Literal["file", "folder", "list", "requirement"]
    spec: str
    """An absolute path, or the requirement."""
    extras: tuple[str, ...] = ()
    """Of a file or a folder. For a list in a pyproject.toml, its dependency groups."""
    hash: str | None = None
    """A file's SHA-256, or a hash of a folder's files or of a list's requirements."""
    entries: Mapping[str, Path] = field(default_factory=dict)
    """What a folder holds. It is listed only once, since that is slow for a large project."""
    listed: tuple[str, ...] = ()
    """A list's requirements. Like a suite's, they never move the framework."""
    from_matrix: bool = False

    @classmethod
    def parse(cls, spec: str, matrix_folder: Path | None = None) -> Install:
        """Paths start at `matrix_folder` if the spec stands in a matrix, and else at the user's folder."""
        try:
            install = cls._parse(spec.strip(), matrix_folder or Path.cwd())
        except ValueError as error:
            source = "`install` in the matrix" if matrix_folder else "--install"
            raise UsageError(f"{source}: {error}") from None
        return dataclasses.replace(install, from_matrix=matrix_folder is not None)

    @classmethod
    def _parse(cls, spec: str, start: Path) -> Install:
        spec = _EDITABLE.sub("", spec)  # a cell has only a copy, so there is nothing to edit
        if not spec:
            raise ValueError("the value is empty; name what to install, such as .[test]")
        include = INCLUDE.fullmatch(spec)
        text, extras = _split_extras(include[1] if include else spec, start)
        path = start / Path(text).expanduser()
        is_list = bool(include) or text.endswith(".txt")
        like_path = "://" not in text and ("/" in text or text.startswith(".") or text.endswith((*_ARCHIVES, ".toml")))
        if like_path and "*" in text and not path.exists():  # a variable or a workflow has no shell to expand it
            matches = sorted(Path(path.anchor).glob(str(path.relative_to(path.anchor))))
            if len(matches) != 1:
                raise ValueError(f"{text} matches {len(matches)} files; make it match exactly one")
            path = matches[0]

        if path.is_dir() and any((path / name).exists() for name in ("pyproject.toml", "setup.py")):
            entries = entries_of(path.resolve())
            return cls(
                kind="folder", spec=str(path.resolve()), extras=extras, hash=entries_hash(entries), entries=entries
            )
        if path.is_file() and path.name.endswith(_ARCHIVES):
            return cls(kind="file", spec=str(path), extras=extras, hash=file_hash(path))
        if path.is_file() and path.name == "pyproject.toml" and extras:
            listed = read_groups(path, extras)
            return cls(kind="list", spec=str(path), extras=extras, hash=short_hash(listed), listed=listed)
        if path.is_file() and is_list and not extras:
            listed = read_requirements(path)
            return cls(kind="list", spec=str(path), hash=short_hash(listed), listed=listed)
        if like_path or (is_list and "://" not in text):
            cause = "is not a wheel, a source archive or a project's folder" if path.exists() else "does not exist"
            advice = "give a wheel, a folder with pyproject.toml, a requirement or a .txt file of them"
            raise ValueError(f"{path} {cause}; {advice}")
        redaction.remember(spec)
        try:
            Requirement(spec)
        except InvalidRequirement:
            raise ValueError(f'"{spec}" is no file and no requirement; write one like torch==2.14.0') from None
        return cls(kind="requirement", spec=spec)

    @property
    def package(self) -> str | None:
        """The name of the package, if it can be told without a build."""
        path = Path(self.spec)
        if self.kind == "requirement":
            return name_in(self.spec)
        if self.kind == "file":
            return canonicalize_name(re.split(r"-\d", path.name)[0])
        if self.kind == "folder" and (name := Project(path).name):
            return canonicalize_name(name)
        return None

    @property
    def is_copied(self) -> bool:
        return self.kind in ("file", "folder")

    @property
    def times(self) -> dict[str, int]:
        """When each file of a folder was changed. A build compares them, to see which old products still hold."""
        return {name: path.stat().st_mtime_ns for name, path in self.entries.items() if path.is_file()}

    @property
    def state(self) -> object:
        """All that decides what a file or a folder installs, as it is now."""
        path = Path(self.spec)
        if self.kind == "file":
            return [path.name, self.extras, file_hash(path)]
        times = self.times
        return [path.name, self.extras, entries_hash(self.entries), sorted(times, key=times.__getitem__)]


def _split_extras(spec: str, start: Path) -> tuple[str, tuple[str, ...]]:
    """What may be a path, and the names in the brackets after it."""
    if spec.startswith("file:"):
        spec = unquote(urlsplit(spec).path)
    match = _EXTRAS.fullmatch(spec)
    if match is None or os.path.lexists(start / spec):
        return spec, ()
    return match[1], tuple(sorted(re.findall(r"[^\s,]+", match[2])))


def laid_over(from_matrix: Sequence[Install], given: Sequence[Install]) -> list[Install]:
    """Both together. Where they name the same package, --install wins; a file keeps the matrix's extras."""
    kept = list(from_matrix)
    for install in given:
        for other in from_matrix:
            same_file = install.is_copied and install.spec == other.spec
            same_package = install.package is not None and install.package == other.package
            if other in kept and (same_file or same_package):
                kept.remove(other)
                if install.is_copied:
                    install = dataclasses.replace(install, extras=install.extras or other.extras)
        kept.append(install)
    return kept


def without_supplied(cell: Cell, installs: Sequence[Install]) -> Cell:
    """Leave out the packages that the cell lists by name alone, and that the user's own files supply.

    No index need have such a package, and one that has the name may have a stranger's.
    """
    supplied = {install.package for install in installs if install.is_copied}
    # The first is the framework, which the overlay must find below it.
    others = [text for text in cell.packages[1:] if canonicalize_name(text) not in supplied]
    return dataclasses.replace(cell, packages=(*cell.packages[:1], *others))


@dataclass(frozen=True, kw_only=True)
class Overlay:
    installs: Sequence[Install] = ()
    support: Sequence[str] = ()
    """Requirements that an installed version may already satisfy."""
    framework: str = ""
    pinned: Sequence[str] = ()
    """The packages that stay at their versions, like the framework, unless an install names them."""

    @classmethod
    def of(cls, cell: Cell, installs: Sequence[Install], support: Sequence[str]) -> Overlay:
        support = [*support, *(requirement for install in installs for requirement in install.listed)]
        if cell.libraries:
            named = {install.package for install in installs}
            # A library that the user installs takes the place of its pin.
            support = [*support, *(pin for pin in library_pins(cell.framework) if name_in(pin) not in named)]
        requirements = map(Requirement, cell.filled(arch="any").packages)
        pinned = {
            canonicalize_name(requirement.name)
            for requirement in requirements
            if any(specifier.operator in ("==", "===") for specifier in requirement.specifier)
        }
        return cls(installs=installs, support=support, framework=cell.framework, pinned=sorted(pinned))

    def __bool__(self) -> bool:
        return bool(self.installs or self.support)

    @property
    def requirements(self) -> list[str]:
        return [install.spec for install in self.installs if install.kind == "requirement"]

    @property
    def can_be_kept(self) -> bool:
        """Not if it names a release or an address: what an index or a server gives for those can change unseen."""
        return not self.requirements and not any("://" in requirement for requirement in self.support)

    @property
    def hash(self) -> str:
        """Of the files as they are now, and of the scripts that install them."""
        files = [install.state for install in self.installs if install.is_copied]
        scripts = [file_hash(path) for path in sorted(resources.DOCKER.glob("overlay*"))]
        return short_hash([files, self.requirements, self.support, self.framework, self.pinned, scripts])

    def resolving(self, installed: Iterable[str]) -> list[str]:
        """The requirements that hold afterwards: the overlay's own, and the installed ones that it does not move."""
        moved = set(map(name_in, self.requirements))
        kept = [text for text in installed if name_in(text) not in moved]
        return [*kept, *self.requirements]

    def stage(self, folder: Path) -> None:
        """Lay out what overlay.py needs. Folders are copied, since a build writes into its source."""
        files = []
        times: dict[str, int] = {}
        for index, install in enumerate(self.installs):
            source = Path(install.spec)
            target = folder / "own" / str(index) / source.name
            if install.kind == "file":
                link_or_copy(source, target)
            elif install.kind == "folder":
                place = target.relative_to(folder)
                times |= {f"{place}/{name}": time for name, time in install.times.items()}
                for name, path in install.entries.items():
                    if os.path.lexists(path):  # an editor's file may have gone while the image was built
                        copy_entry(path, target / name)
            if install.is_copied:
                files.append(with_extras(f"./{target.relative_to(folder)}", install.extras))
        for name in ("overlay.py", "enter"):
            link_or_copy(resources.DOCKER / name, folder / name)
        for script in resources.DOCKER.glob("overlay_*.py"):
            link_or_copy(script, folder / script.name)
        specs = {
            "files": files,
            "times": times,  # a builder would round the files' own, and its cache ignores them
            "requirements": self.requirements,
            "support": list(self.support),
            "framework": self.framework,
            "pinned": list(self.pinned),
        }
        (folder / "specs.json").write_text(json.dumps(specs), encoding="utf-8")
