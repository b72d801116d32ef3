"""The commands that build a cell's image and start its container."""

from __future__ import annotations

import dataclasses
import re
import shutil
import urllib.parse
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import uv

from hookmatrix.engines.base import Build, Environment, Launch
from hookmatrix.engines.containers.connection import CONNECTIONS, Connection
from hookmatrix.engines.containers.names import base_names, image_name, volume_name
from hookmatrix.engines.containers.recipe import LOCAL_REGISTRY, PACKAGE_FILES, PREFIX, SYSTEM_FILES, Recipe
from hookmatrix.engines.containers.spec import CACHE, ROOT, ContainerSpec
from hookmatrix.engines.overlays import overlay_key
from hookmatrix.matrix.cell import Cell
from hookmatrix.mirrors.discovery import user_sources
from hookmatrix.mirrors.sources import Sources, local_path
from hookmatrix.mirrors.wheels import Target, local_packages, pin_of, with_vendor_indexes
from hookmatrix.payload.installs import Overlay
from hookmatrix.settings import Settings
from hookmatrix.system import redaction, resources
from hookmatrix.system.files import link_or_copy, short_hash
from hookmatrix.system.platforms import Platform
from hookmatrix.system.processes import Step

CARRIER = "FTP_PROXY"
"""The build argument that carries the mirrors. docker/Dockerfile says why."""
_NOT_BUILT = "0" * 12


@dataclass(kw_only=True)
class ContainerPlanner:
    kind: type[Connection]
    connection: Connection | None
    """None for a dry run on a machine where no engine answers."""
    settings: Settings
    platform: Platform
    owner: str
    """The token of the run that the builds are for."""

    @classmethod
    def without_engine(cls, name: str, settings: Settings) -> ContainerPlanner:
        platform = settings.platform or Platform("linux", Platform.host().architecture)
        return cls(kind=CONNECTIONS[name], connection=None, settings=settings, platform=platform, owner="nobody")

    def base(self, cell: Cell) -> Environment:
        name = image_name(cell, self.platform)
        image = (self.connection and self.connection.inspect_image(name)) or {}
        digests = [digest for digest in image.get("RepoDigests") or () if not digest.startswith("localhost/")]
        digests.sort(key=lambda digest: not digest.startswith(f"{self.settings.registry}/"))
        return Environment(
            location=name,
            cache=volume_name(cell, image.get("Id", _NOT_BUILT)),
            cache_mount=CACHE,
            image=name,
            image_id=image.get("Id"),
            image_digest=next(iter(digests), None),
        )

    def build_base(self, cell: Cell, folder: Path) -> Build:
        if cell.image:
            return Build()
        recipe = Recipe.of(cell, self.platform)
        for part, names in (("system", SYSTEM_FILES), ("packages", PACKAGE_FILES)):
            for name in names:
                link_or_copy(resources.DOCKER / name, folder / part / name)
        shutil.copy(resources.DOCKER / "Dockerfile", folder)
        if self.platform == Platform.host():
            link_or_copy(Path(uv.find_uv_bin()), folder / "system/uv")
        for name, lines in (("requirements", cell.requirements), ("constraints", cell.constraints)):
            text = "".join(f"{line}\n" for line in lines)
            redaction.remember(text)
            (folder / f"packages/{name}.txt").write_text(text, encoding="utf-8")
        arguments = {
            "BASE_IMAGE": self._qualified(self._base_name(cell)),
            "PYTHON_VERSION": recipe.python,
            "SYSTEM_PACKAGES": " ".join(recipe.system_packages),
            "PYTHON_HEADERS": "1" if recipe.python_headers else "",
        }
        sources = self._sources(cell, folder, cell.requirements, bundle=("system", "/opt/hookmatrix"))
        return self._build(cell, recipe.image(), folder, arguments, sources)

    def overlaid(self, cell: Cell, base: Environment, overlay: Overlay, folder: Path | None = None) -> Environment:
        if overlay.can_be_kept:
            tag = f"with-{overlay_key(overlay, cell, self.platform, base.image_id)}"
        else:
            tag = f"own-{self.owner}-{short_hash(cell.id)}"
        return dataclasses.replace(base, location=f"{LOCAL_REGISTRY}/{PREFIX}{cell.name}:{tag}")

    def build_overlay(self, cell: Cell, base: Environment, overlay: Overlay, folder: Path, image: str = "") -> Build:
        """`image` is the name if it is settled already: a project's folder can change at any moment."""
        overlay.stage(folder / "packages")
        shutil.copy(resources.DOCKER / "overlay.Dockerfile", folder / "Dockerfile")
        sources = self._sources(
            cell, folder, overlay.resolving(cell.requirements), bundle=("packages", "/tmp/packages")
        )
        image = image or self.overlaid(cell, base, overlay).location
        return self._build(cell, image, folder, {"BASE_IMAGE": self._qualified(base.location)}, sources)

    def launch(self, launch: Launch, folder: Path) -> Step:
        """A run makes the same container from the same `ContainerSpec`, through the engine's API."""
        archive = folder.with_suffix(".tar")
        with archive.open("wb") as file:
            launch.payload.write_archive(file, PurePosixPath(ROOT).name)
        spec = ContainerSpec.of(launch, {}, self.settings.platform)
        return Step(
            command=[self.kind.program, "run", "--rm", "--interactive", *self.kind.arguments(spec)], stdin=archive
        )

    def build_id(self, folder: Path) -> str:
        """The label of a build's stages, by which they are removed."""
        return f"{self.owner}-{folder.name}"

    def _base_name(self, cell: Cell) -> str:
        names = base_names(cell, self.settings)
        present = [name for name in names if self.connection and self.connection.inspect_image(name)]
        return (present or names)[0]

    def _qualified(self, image: str) -> str:
        return self.connection.qualified(image) if self.connection else image

    def _build(self, cell: Cell, image: str, folder: Path, arguments: dict[str, str], sources: Sources) -> Build:
        settings = self.settings
        mirrors = {"APT_MIRROR": settings.apt_mirror, "CONDA_MIRROR": settings.conda_mirror}
        addresses = [*sources.addresses, *filter(None, mirrors.values())]
        for address in addresses:
            redaction.remember(address)
        notes = list(sources.notes)
        if settings.build_network != "host":
            for address in dict.fromkeys(filter(_is_loopback, addresses)):
                notes.append(f"a build reaches {address} only with --build-network host")

        arguments = arguments | {"BUILD_ID": self.build_id(folder), "SOURCE_SCRIPTS": ":".join(cell.source)}
        options = {"network": settings.build_network, "platform": settings.platform}
        command = [self.kind.program, "build", "--force-rm"]
        command += [f"--{name}={value}" for name, value in options.items() if value]
        command += [f"--build-arg={name}={value}" for name, value in arguments.items()]
        command += [f"--build-arg={CARRIER}", f"--tag={image}", str(folder)]
        carried = sources.pip_variables() | sources.uv_variables()
        carried |= {name: address for name, address in mirrors.items() if address}
        return Build(steps=[Step(command=command, variables={CARRIER: as_words(carried)})], notes=notes)

    def _sources(self, cell: Cell, context: Path, requirements: Iterable[str], bundle: tuple[str, str]) -> Sources:
        """The user's sources as the build sees them, with their local files put into the context."""
        sources = user_sources()
        wheels = local_packages(sources, requirements, Target(self.platform, cell.python))
        for path in wheels:
            target = context / "packages/wheels" / path.name
            if not target.exists():
                link_or_copy(path, target)
        pins = "".join(f"{pin_of(path)}\n" for path in wheels)
        (context / "packages/local-pins.txt").write_text(pins, encoding="utf-8")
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
        return with_vendor_indexes(sources, cell.indexes, wheels.values())


def as_words(settings: Mapping[str, str]) -> str:
    """The form that docker/enter reads. Nothing is encoded, so that a login can still be found and masked."""
    words = [f"{name}={word}" for name, value in settings.items() for word in value.split()]
    return " ".join(["hookmatrix", *words])


def _is_loopback(url: str) -> bool:
    host = urllib.parse.urlsplit(url).hostname or ""
    return host in ("localhost", "::1") or host.startswith("127.")
