"""Everything that decides what is in a cell's image, and the name that follows from it."""

from __future__ import annotations

import re
from dataclasses import asdict, dataclass

from hookmatrix.errors import CellError
from hookmatrix.matrix.cell import Cell
from hookmatrix.system import resources
from hookmatrix.system.files import file_hash, short_hash
from hookmatrix.system.platforms import Platform
from hookmatrix.system.redaction import without_login

LOCAL_REGISTRY = "localhost"
"""Podman's prefix for local images. With Docker it keeps the name from ever being looked up on Docker Hub."""
PREFIX = "hookmatrix-"
OUR_IMAGE = re.compile(rf"{LOCAL_REGISTRY}/{PREFIX}\w+:[0-9a-f]{{16}}")
SYSTEM_FILES = ("enter", "install-system", "install-from-indexes", "conda_python.py")
PACKAGE_FILES = ("install-packages",)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Mirrors are no part of it: they change where things come from, not what they are."""

    name: str
    base_image: str
    python: str
    platform: str
    requirements: tuple[str, ...]
    constraints: tuple[str, ...]
    indexes: dict[str, str]
    system_packages: tuple[str, ...]
    python_headers: bool
    source: tuple[str, ...]

    @classmethod
    def of(cls, cell: Cell, platform: Platform) -> Recipe:
        cell = cell.filled(arch=platform.machine)
        if not cell.base_image or not cell.python:
            raise CellError(f'an image for {cell.id} needs "base_image" and "python"; set both in the matrix')
        return cls(
            name=cell.name,
            base_image=cell.base_image,
            python=cell.python,
            platform=str(platform),
            requirements=tuple(map(without_login, cell.requirements)),
            constraints=cell.constraints,
            indexes={package: without_login(index) for package, index in cell.indexes.items()},
            system_packages=cell.system_packages,
            python_headers="Python.h" in cell.needs,
            source=cell.source,
        )

    @property
    def hash(self) -> str:
        scripts = [file_hash(resources.DOCKER / name) for name in ("Dockerfile", *SYSTEM_FILES, *PACKAGE_FILES)]
        # Without the name, so that cells with the same contents can share an image.
        return short_hash([asdict(self) | {"name": None}, scripts])

    def image(self, registry: str = LOCAL_REGISTRY) -> str:
        return f"{registry}/{PREFIX}{self.name}:{self.hash}"
