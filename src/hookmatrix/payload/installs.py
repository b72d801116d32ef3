"""What --install and a suite's requirements put on top of a cell's environment."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from hookmatrix.errors import UsageError
from hookmatrix.matrix.cell import Cell
from hookmatrix.payload.folders import copy_entry, entries_hash, entries_of
from hookmatrix.payload.libraries import library_pins
from hookmatrix.payload.requirements import name_in
from hookmatrix.system import redaction, resources
from hookmatrix.system.files import file_hash, link_or_copy, short_hash

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_ARCHIVES = (".whl", ".tar.gz", ".zip")


@dataclass(frozen=True, kw_only=True)
class Install:
    kind: Literal["file", "folder", "requirement"]
    spec: str
    """An absolute path, or the requirement."""
    hash: str | None = None
    """A file's SHA-256, or a hash of a folder's files."""

    @classmethod
    def parse(cls, spec: str) -> Install:
        path = Path(spec).expanduser().absolute()
        like_path = "://" not in spec and ("/" in spec or spec.startswith(".") or spec.endswith(_ARCHIVES))
        if like_path and "*" in spec and not path.exists():  # a variable or a workflow has no shell to expand it
            matches = sorted(Path(path.anchor).glob(str(path.relative_to(path.anchor))))
            if len(matches) != 1:
                raise UsageError(f"--install {spec} matches {len(matches)} files; make it match exactly one")
            path = matches[0]
        if path.is_dir() and any((path / name).exists() for name in ("pyproject.toml", "setup.py")):
            return cls(kind="folder", spec=str(path.resolve()), hash=entries_hash(entries_of(path)))
        if path.is_file() and path.name.endswith(_ARCHIVES):
            return cls(kind="file", spec=str(path), hash=file_hash(path))
        if like_path:
            cause = "is not a wheel, a source archive or a project's folder" if path.exists() else "does not exist"
            raise UsageError(f"--install: {path} {cause}; give a wheel, a folder with pyproject.toml or a requirement")
        redaction.remember(spec)
        try:
            Requirement(spec)
        except InvalidRequirement:
            message = f'--install: "{spec}" is no file and no requirement; write one like torch==2.14.0'
            raise UsageError(message) from None
        return cls(kind="requirement", spec=spec)

    @property
    def package(self) -> str | None:
        """The name of the package, if it can be told without a build."""
        if self.kind == "requirement":
            return name_in(self.spec)
        path = Path(self.spec)
        if self.kind == "file":
            return canonicalize_name(re.split(r"-\d", path.name)[0])
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            return canonicalize_name(tomllib.loads((path / "pyproject.toml").read_text("utf-8"))["project"]["name"])
        return None

    @property
    def times(self) -> dict[str, int]:
        """When each file of a folder was changed. A build compares them, to see which old products still hold."""
        if self.kind != "folder":
            return {}
        return {name: path.stat().st_mtime_ns for name, path in entries_of(Path(self.spec)).items() if path.is_file()}

    @property
    def oldest_first(self) -> list[str]:
        times = self.times
        return sorted(times, key=times.__getitem__)


def without_supplied(cell: Cell, installs: Sequence[Install]) -> Cell:
    """Leave out the packages that the cell lists by name alone, and that the user's own files supply.

    No index need have such a package, and one that has the name may have a stranger's.
    """
    supplied = {install.package for install in installs if install.kind != "requirement"}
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
        files = [
            (Path(install.spec).name, Install.parse(install.spec).hash, install.oldest_first)
            for install in self.installs
            if install.kind != "requirement"
        ]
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
                for name, path in entries_of(source).items():
                    copy_entry(path, target / name)
            if install.kind != "requirement":
                files.append(f"./{target.relative_to(folder)}")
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
