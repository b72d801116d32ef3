"""Get back the environment of a recorded run: its image if that can be had, else a rebuild with its versions."""

from __future__ import annotations

import dataclasses
import re

from packaging.utils import canonicalize_name

from hookmatrix.engines.base import Engine
from hookmatrix.engines.containers.recipe import OUR_IMAGE
from hookmatrix.engines.local.venv import installed_packages
from hookmatrix.errors import CellError
from hookmatrix.matrix.cell import Cell
from hookmatrix.mirrors.wheels import Target
from hookmatrix.payload.installs import Overlay
from hookmatrix.repro.consent import Consent
from hookmatrix.results.model import CellResult
from hookmatrix.settings import Settings
from hookmatrix.system.task import Task

_DIGEST = re.compile(r"[a-z0-9][\w.:-]*(/[a-z0-9][\w.-]*)*@sha256:[0-9a-f]{64}")


def restored(
    cell: Cell, recorded: CellResult, settings: Settings, engine: Engine, consent: Consent, task: Task
) -> Cell:
    if engine.containers:
        if recorded.image and recorded.image_id:
            allowed = recorded.image == cell.image or OUR_IMAGE.fullmatch(recorded.image)
            if allowed and engine.containers.image_id(recorded.image) == recorded.image_id:
                return dataclasses.replace(cell, image=recorded.image)
        pulled = _pulled(cell, recorded, settings, engine, consent, task)
        if pulled:
            return pulled
    versions = recorded.base_packages or recorded.packages
    if cell.image or not versions or (settings.engine == "venv" and venv_matches(cell, recorded, settings)):
        return cell
    task.say("rebuilding with the recorded package versions, as far as this engine installs any")
    platform = engine.info.platform
    return _pinned(cell, versions, Target(platform, cell.python), same_system=_system(recorded) == platform.system)


def venv_matches(cell: Cell, recorded: CellResult, settings: Settings) -> bool:
    return installed_packages(cell, settings) == (recorded.base_packages or recorded.packages)


def _pulled(
    cell: Cell, recorded: CellResult, settings: Settings, engine: Engine, consent: Consent, task: Task
) -> Cell | None:
    digest, registry = recorded.image_digest, settings.registry
    if not digest or not _DIGEST.fullmatch(digest):
        return None
    own_repository = cell.image and re.sub(r"(:[\w.-]+)?(@.*)?$", "", cell.image, count=1)
    configured = (registry and digest.startswith(f"{registry}/")) or digest.partition("@")[0] == own_repository
    if not configured and not consent.given(f"That run used {digest}, from outside your registry. Pull and run it?"):
        task.say(f"not pulling {digest}: it is outside the configured registry; agree with --trust or --registry")
        return None
    candidate = dataclasses.replace(cell, image=digest)
    try:
        with engine.environment(candidate, Overlay(), task):
            return candidate
    except CellError as error:
        task.say(f"the recorded image cannot be had ({error})")
        return None


def _pinned(cell: Cell, versions: dict[str, str], target: Target, *, same_system: bool) -> Cell:
    """The versions only constrain what the user's own cell asks for. They never add a package."""
    pins = {
        name: f"{name}=={version if same_system else version.partition('+')[0]}"
        for name, version in versions.items()
        if re.fullmatch(r"[a-z0-9][a-z0-9-]*", name) and re.fullmatch(r"\d[\w.+!]*", version)
    }

    def pin(texts: tuple[str, ...]) -> tuple[str, ...]:
        wanted = target.requirements(texts)
        return tuple(
            str(each) if each.url or each.extras else pins.get(canonicalize_name(each.name), str(each))
            for each in wanted
        )

    return dataclasses.replace(
        cell, packages=pin(cell.packages), test_packages=pin(cell.test_packages), constraints=tuple(pins.values())
    )


def _system(recorded: CellResult) -> str:
    return (recorded.platform or "").partition("/")[0]
