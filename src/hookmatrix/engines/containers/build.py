"""One build of an image: its context folder and its command."""

from __future__ import annotations

import dataclasses
import re
import shlex
import shutil
import urllib.parse
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from hookmatrix.engines.containers.recipe import PACKAGE_FILES, SYSTEM_FILES, Recipe
from hookmatrix.matrix.cell import Cell
from hookmatrix.mirrors.discovery import user_sources
from hookmatrix.mirrors.sources import Sources, local_path
from hookmatrix.mirrors.wheels import Target, local_packages, with_vendor_indexes
from hookmatrix.payload.installs import Overlay
from hookmatrix.settings import Settings
from hookmatrix.system import redaction, resources
from hookmatrix.system.files import link_or_copy
from hookmatrix.system.platforms import Platform

CARRIER = "FTP_PROXY"
"""The build argument that carries the mirrors. docker/Dockerfile says why."""


@dataclass(frozen=True, kw_only=True)
class Build:
    image: str
    context: Path
    arguments: Mapping[str, str]
    mirrors: Mapping[str, str]
    options: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def carried(self) -> dict[str, str]:
        """Given through the environment, where no process listing shows it."""
        return {CARRIER: shlex.join(["export", *(f"{name}={value}" for name, value in self.mirrors.items())])}

    def command(self, program: str) -> list[str]:
        arguments = [f"--build-arg={name}={value}" for name, value in self.arguments.items()]
        tail = [f"--build-arg={CARRIER}", f"--tag={self.image}", str(self.context)]
        return [program, "build", "--force-rm", *self.options, *arguments, *tail]

    def shell_line(self, program: str) -> str:
        return redaction.redact(f"{CARRIER}={shlex.quote(self.carried[CARRIER])} {shlex.join(self.command(program))}")


@dataclass(frozen=True)
class Planner:
    """Lays out builds for one cell."""

    cell: Cell
    platform: Platform
    settings: Settings

    def image(self, context: Path, base: str, build_id: str) -> Build:
        recipe = Recipe.of(self.cell, self.platform)
        for folder, names in (("system", SYSTEM_FILES), ("packages", PACKAGE_FILES)):
            for name in names:
                link_or_copy(resources.DOCKER / name, context / folder / name)
        shutil.copy(resources.DOCKER / "Dockerfile", context)
        for name, lines in (("requirements", self.cell.requirements), ("constraints", self.cell.constraints)):
            (context / f"packages/{name}.txt").write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        arguments = {
            "BASE_IMAGE": base,
            "PYTHON_VERSION": recipe.python,
            "SYSTEM_PACKAGES": " ".join(recipe.system_packages),
            "PYTHON_HEADERS": "1" if recipe.python_headers else "",
            "BUILD_ID": build_id,
        }
        sources = self._sources(context, self.cell.requirements, bundle=("system", "/opt/hookmatrix"))
        return self._build(recipe.image(), context, arguments, sources)

    def overlay(self, context: Path, base: str, build_id: str, overlay: Overlay, image: str) -> Build:
        overlay.stage(context / "packages")
        shutil.copy(resources.DOCKER / "overlay.Dockerfile", context / "Dockerfile")
        requirements = overlay.resolving(self.cell.requirements)
        sources = self._sources(context, requirements, bundle=("packages", "/tmp/packages"))
        return self._build(image, context, {"BASE_IMAGE": base, "BUILD_ID": build_id}, sources)

    def _build(self, image: str, context: Path, arguments: dict[str, str], sources: Sources) -> Build:
        settings = self.settings
        mirrors = {"APT_MIRROR": settings.apt_mirror, "CONDA_MIRROR": settings.conda_mirror}
        addresses = [*sources.addresses, *filter(None, mirrors.values())]
        for address in addresses:
            redaction.remember(address)
        unreachable = [] if settings.build_network == "host" else dict.fromkeys(filter(_is_loopback, addresses))
        options = {"network": settings.build_network, "platform": settings.platform}
        return Build(
            image=image,
            context=context,
            arguments=arguments | {"SOURCE_SCRIPTS": ":".join(self.cell.source)},
            mirrors=sources.pip_variables() | {name: url for name, url in mirrors.items() if url},
            options=tuple(f"--{name}={value}" for name, value in options.items() if value),
            notes=(*sources.notes, *(f"a build reaches {url} only with --build-network host" for url in unreachable)),
        )

    def _sources(self, context: Path, requirements: Iterable[str], bundle: tuple[str, str]) -> Sources:
        """The user's sources as the build sees them, with their local files put into the context."""
        sources = user_sources()
        wheels = local_packages(sources, requirements, Target(self.platform, self.cell.python))
        for path in wheels:
            if not (target := context / "packages/wheels" / path.name).exists():
                link_or_copy(path, target)
        if sources.ca_bundle:
            # Certificates only: a bundle can have a private key appended.
            pattern = rb"(?s)-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----"
            (context / bundle[0] / "ca.pem").write_bytes(
                b"\n".join(re.findall(pattern, sources.ca_bundle.read_bytes()))
            )

        local = [index for index in (sources.index, *sources.extra_indexes) if index and local_path(index)]
        notes = [f"the index {index} is not applied: a build cannot read it; use find-links instead" for index in local]
        links = [link for link in sources.find_links if not local_path(link)]
        sources = dataclasses.replace(
            sources,
            index=None if sources.index in local else sources.index,
            no_index=sources.no_index or sources.index in local,
            extra_indexes=tuple(index for index in sources.extra_indexes if index not in local),
            find_links=(*links, *(["/tmp/packages/wheels"] if wheels else [])),
            ca_bundle=sources.ca_bundle and Path(bundle[1], "ca.pem"),
            notes=(*sources.notes, *notes),
        )
        return with_vendor_indexes(sources, self.cell.indexes, wheels.values())


def _is_loopback(url: str) -> bool:
    host = urllib.parse.urlsplit(url).hostname or ""
    return host in ("localhost", "::1") or host.startswith("127.")
