"""Find the containers, images and volumes of hookmatrix that nothing needs any more."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from docker.errors import NotFound

from hookmatrix.engines.containers.connection import Connection
from hookmatrix.engines.containers.names import BUILD_LABEL, VOLUME_PREFIX, image_name, use_lock
from hookmatrix.engines.containers.ownership import OWNER, Owner
from hookmatrix.engines.containers.recipe import LOCAL_REGISTRY, PREFIX
from hookmatrix.engines.leftover import Leftover
from hookmatrix.errors import CellError
from hookmatrix.matrix.cell import Cell
from hookmatrix.system.locks import is_held
from hookmatrix.system.platforms import Platform

_KEPT = re.compile(rf".+/({PREFIX}[a-z0-9]+(?:_[a-z0-9]+)+:(?:with-)?[0-9a-f]{{16}})")
_OF_ONE_RUN = re.compile(rf"{LOCAL_REGISTRY}/{PREFIX}\w+:own-(\w+)-\w+")
_CACHE_VOLUME = re.compile(rf"{VOLUME_PREFIX}([0-9a-f]{{12}})(-\w+)?")


@dataclass(frozen=True)
class ContainerHousekeeper:
    connection: Connection
    owner: Owner
    platform: Platform | None = None

    def abandoned(self) -> Iterator[Leftover]:
        yield from self.abandoned_containers()
        with self.connection.errors():
            images = self.connection.api.images()
        for image in images:
            tokens = _makers(image)
            if tokens and all(self.owner.finds_dead(token, made=image["Created"]) for token in tokens):
                description = f"image {_short_id(image)} of a dead run"
                yield self._leftover(description, _own_size(image), self.connection.api.remove_image, image["Id"])

    def abandoned_containers(self) -> Iterator[Leftover]:
        with self.connection.errors():
            containers = self.connection.api.containers(all=True, filters={"label": OWNER})
        for listed in containers:
            if self.owner.finds_abandoned(listed):
                description = f"container {listed['Id'][:12]} of a dead run"
                yield self._leftover(description, 0, self.connection.remove, listed["Id"])

    def outdated(self, keep: Sequence[Cell]) -> Iterator[Leftover]:
        api = self.connection.api
        current = set()
        for cell in keep:
            with contextlib.suppress(CellError):  # a cell that cannot have an image has none to keep
                current.add(image_name(cell, self.platform or self.connection.platform))
        images, volumes = self.connection.disk_usage()
        with self.connection.errors():
            running = {container["ImageID"] for container in api.containers()}

        staying = set()
        for image in images:
            names = _our_names(image)
            wanted = any(name in current or is_held(use_lock(self.owner.locks, name)) for name in names.values())
            if not names or wanted or image["Id"] in running:
                staying.add(_short_id(image))
                continue
            size = _own_size(image)
            for name in names:
                yield self._leftover(f"image {name}", size, api.remove_image, name)
                size = 0  # a further name takes no space

        for volume in volumes:
            match = _CACHE_VOLUME.fullmatch(volume["Name"])
            if match and match[1] not in staying:
                size = max((volume.get("UsageData") or {}).get("Size", 0), 0)
                yield self._leftover(f"volume {volume['Name']}", size, api.remove_volume, volume["Name"])

    def _leftover(self, description: str, size: int, remove: Callable[[str], object], name: str) -> Leftover:
        def remove_it() -> None:
            with self.connection.errors(), contextlib.suppress(NotFound):
                remove(name)

        return Leftover(description=description, size=size, remove=remove_it)


def _makers(image: Mapping[str, Any]) -> list[str]:
    """The runs for which an image was made: as a build's stage, or with a user's own build on top."""
    matches = map(_OF_ONE_RUN.fullmatch, image.get("RepoTags") or ())
    tokens = [match[1] for match in matches if match]
    build_id = (image.get("Labels") or {}).get(BUILD_LABEL)
    if build_id:
        tokens.append(build_id.partition("-")[0])
    return tokens


def _our_names(image: Mapping[str, Any]) -> dict[str, str]:
    """An image's names that are hookmatrix's, each with what it would be called in the local registry."""
    matches = map(_KEPT.fullmatch, image.get("RepoTags") or ())
    return {match[0]: f"{LOCAL_REGISTRY}/{match[1]}" for match in matches if match}


def _short_id(image: Mapping[str, Any]) -> str:
    return str(image["Id"]).removeprefix("sha256:")[:12]


def _own_size(image: Mapping[str, Any]) -> int:
    return int(image["Size"] - max(image.get("SharedSize", 0), 0))
