"""Find the containers, images and volumes of hookmatrix that nothing needs any more."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hookmatrix.engines.base import Leftover
from hookmatrix.engines.containers.connection import Connection
from hookmatrix.engines.containers.images import BUILD_LABEL, VOLUME_PREFIX, image_name, use_lock
from hookmatrix.engines.containers.ownership import OWNER, Owner
from hookmatrix.engines.containers.recipe import LOCAL_REGISTRY, PREFIX
from hookmatrix.errors import CellError
from hookmatrix.matrix.cell import Cell
from hookmatrix.system.locks import is_held
from hookmatrix.system.platforms import Platform

_KEPT = re.compile(rf".+/({PREFIX}[a-z0-9]+_[a-z0-9]+:(?:with-)?[0-9a-f]{{16}})")
_OF_ONE_RUN = re.compile(rf"{LOCAL_REGISTRY}/{PREFIX}\w+:own-(\w+)-\w+")


def abandoned_containers(connection: Connection, owner: Owner) -> Iterator[Leftover]:
    for listed in connection.api.containers(all=True, filters={"label": OWNER}):
        if owner.finds_abandoned(listed):
            remove = functools.partial(connection.remove, listed["Id"])
            yield Leftover(description=f"container {listed['Id'][:12]} of a dead run", size=0, remove=remove)


def abandoned_images(connection: Connection, owner: Owner) -> Iterator[Leftover]:
    """Build stages, and images with a user's own build on top."""
    for image in connection.api.images():
        tokens = [match[1] for name in image.get("RepoTags") or () if (match := _OF_ONE_RUN.fullmatch(name))]
        tokens += [build.partition("-")[0]] if (build := (image.get("Labels") or {}).get(BUILD_LABEL)) else []
        if tokens and all(owner.finds_dead(token, made=image["Created"]) for token in tokens):
            remove = functools.partial(connection.api.remove_image, image["Id"])
            yield Leftover(description=f"image {_short(image)} of a dead run", size=_own_size(image), remove=remove)


def outdated(connection: Connection, owner: Owner, keep: Sequence[Cell], platform: Platform) -> Iterator[Leftover]:
    api = connection.api
    current = set()
    for cell in keep:
        with contextlib.suppress(CellError):  # a cell that cannot have an image has none to keep
            current.add(image_name(cell, platform))
    usage = api.df()
    running = {container["ImageID"] for container in api.containers()}
    staying = set()
    for image in usage["Images"] or ():
        names = image.get("RepoTags") or ()
        ours = {name: f"{LOCAL_REGISTRY}/{match[1]}" for name in names if (match := _KEPT.fullmatch(name))}
        needed = image["Id"] in running or any(
            name in current or is_held(use_lock(owner.locks, name)) for name in ours.values()
        )
        if ours and not needed:
            for index, name in enumerate(ours):
                remove = functools.partial(api.remove_image, name)
                yield Leftover(description=f"image {name}", size=0 if index else _own_size(image), remove=remove)
        else:
            staying.add(_short(image))
    for volume in usage["Volumes"] or ():
        name, use = volume["Name"], volume.get("UsageData") or {}
        if (match := re.fullmatch(rf"{VOLUME_PREFIX}([0-9a-f]{{12}})(-\w+)?", name)) and match[1] not in staying:
            remove = functools.partial(api.remove_volume, name)
            yield Leftover(description=f"volume {name}", size=max(use.get("Size", 0), 0), remove=remove)


def _short(image: Mapping[str, Any]) -> str:
    return str(image["Id"]).removeprefix("sha256:")[:12]


def _own_size(image: Mapping[str, Any]) -> int:
    return int(image["Size"] - max(image.get("SharedSize", 0), 0))
