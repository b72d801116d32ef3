"""A container engine that answers, and what sets Docker and Podman apart."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import re
import shutil
import subprocess
import tempfile
import time
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import requests
import urllib3
from docker import DockerClient, from_env
from docker.errors import APIError, DockerException, NotFound

from hookmatrix.engines.base import NoEngineError
from hookmatrix.engines.containers.spec import ContainerSpec
from hookmatrix.errors import CellError
from hookmatrix.system.platforms import Platform

_CONNECT_SECONDS = 10
_REQUEST_SECONDS = 300
_CLIENT_OPTIONS: dict[str, Any] = {"timeout": _CONNECT_SECONDS, "max_pool_size": 64, "use_ssh_client": True}
_FIRST_WITH_CLONE3 = (20, 10, 10)
"""See https://github.com/docker-library/official-images/issues/16829."""
_LOST = (requests.RequestException, urllib3.exceptions.HTTPError, ConnectionError)


class Connection:
    """Docker's. It follows DOCKER_HOST and the current context."""

    program = "docker"

    def __init__(self) -> None:
        try:
            self.api: Any = self._client().api
        except (DockerException, OSError) as error:
            raise NoEngineError(_innermost(error)) from None
        self.api.timeout = _REQUEST_SECONDS

    def _client(self) -> DockerClient:
        return from_env(**_CLIENT_OPTIONS)

    @functools.cached_property
    def version(self) -> dict[str, Any]:
        with self.errors():
            return dict(self.api.version())

    @functools.cached_property
    def info(self) -> dict[str, Any]:
        with self.errors():
            return dict(self.api.info())

    @property
    def platform(self) -> Platform:
        return Platform.of(self.version["Os"], self.version["Arch"])

    @property
    def remote(self) -> str | None:
        address = str(self.api.base_url)
        local = address.startswith("http+docker://localhost") or "://127." in address or "://localhost:" in address
        return None if local else os.environ.get("DOCKER_HOST", address)

    @property
    def warnings(self) -> list[str]:
        """Not errors, because some distributions have mended their old Docker."""
        version = self.version["Version"]
        numbers = tuple(map(int, re.findall(r"\d+", version)))
        # Podman also answers at Docker's socket, with its own version.
        is_podman = any("Podman" in part["Name"] for part in self.version.get("Components") or ())
        if is_podman or numbers >= _FIRST_WITH_CLONE3:
            return []
        return [
            f"Docker {version} refuses the system call clone3, so threads may not start in an image with glibc 2.34 "
            "or later; update Docker to 20.10.10 or later, or use --engine podman"
        ]

    @contextlib.contextmanager
    def errors(self) -> Iterator[None]:
        """Make the engine's trouble the cell's error."""
        try:
            yield
        except APIError as error:
            raise CellError(f"{self.program}: {error.explanation or error}") from None
        except (DockerException, *_LOST) as error:
            raise CellError(f"{self.program} went away ({_innermost(error)}); start it and run again") from None

    def inspect_image(self, name: str) -> dict[str, Any] | None:
        with self.errors(), contextlib.suppress(NotFound):
            return dict(self.api.inspect_image(name))
        return None

    def disk_usage(self) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        """The images and the volumes, with their sizes."""
        # From API 1.52 on they have new keys and need `verbose`, which the SDK's `df` does not send.
        address = f"{self.api.base_url}/v{self.api.api_version}/system/df"
        with self.errors():
            response = self.api.get(address, params={"verbose": 1}, timeout=_REQUEST_SECONDS)
            if not response.ok:
                raise APIError("", response, explanation=response.text.strip())
            usage = response.json()
        images = usage.get("Images") or (usage.get("ImageUsage") or {}).get("Items")
        volumes = usage.get("Volumes") or (usage.get("VolumeUsage") or {}).get("Items")
        return images or [], volumes or []

    def qualified(self, image: str) -> str:
        """The name under which the engine pulls an image."""
        return image

    @classmethod
    def arguments(cls, spec: ContainerSpec) -> list[str]:
        # The inner quotes keep Docker from splitting the value at its commas.
        gpus = [f'--gpus="device={",".join(spec.access.gpus)}"'] if spec.access.gpus else []
        return [*gpus, *spec.arguments()]

    def create(self, spec: ContainerSpec) -> str:
        host_config = self.api.create_host_config(**spec.host_options())
        return str(self.api.create_container(**spec.container_options(), host_config=host_config)["Id"])

    def remove(self, container: str) -> None:
        with contextlib.suppress(NotFound):
            self.api.remove_container(container, force=True, v=True)


class PodmanConnection(Connection):
    """Podman's socket if it is up, else a service of this run's own."""

    program = "podman"

    def _client(self) -> DockerClient:
        runtime = os.environ.get("XDG_RUNTIME_DIR", f"/run/user/{os.getuid()}") if os.getuid() else "/run"
        if os.environ.get("CONTAINER_HOST"):
            return _podman_client(os.environ["CONTAINER_HOST"])
        # With settings of the user's own, the system's service could be another Podman than the command's.
        if not any(name.startswith("CONTAINERS_") for name in os.environ):
            with contextlib.suppress(DockerException):
                return _podman_client(f"unix://{runtime}/podman/podman.sock")
        return self._serve()

    def _serve(self) -> DockerClient:
        if not shutil.which("podman"):
            raise NoEngineError("it is not installed")
        folder = Path(tempfile.mkdtemp(prefix="hookmatrix-", dir="/tmp"))  # short, as a socket's path must be
        socket, log = folder / "podman.sock", folder / "log"
        with log.open("wb") as output:
            # It ends by itself after an idle spell, should this process be killed.
            command = ["podman", "system", "service", "--time=3600", f"unix://{socket}"]
            service = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
        weakref.finalize(self, _stop_service, service, folder)
        deadline = time.monotonic() + _CONNECT_SECONDS
        while service.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(DockerException):
                return _podman_client(f"unix://{socket}")
            time.sleep(0.05)
        raise NoEngineError(f"`podman system service` did not start: {log.read_text(errors='replace').strip()}")

    def qualified(self, image: str) -> str:
        first = image.partition("/")[0]
        named = "/" in image and (first == "localhost" or "." in first or ":" in first)
        return image if named or self.inspect_image(image) else f"docker.io/{image}"

    @classmethod
    def arguments(cls, spec: ContainerSpec) -> list[str]:
        gpus = [f"--device=nvidia.com/gpu={gpu}" for gpu in spec.access.gpus]
        gpus += ["--security-opt=label=disable"] if gpus else []
        # Without root, a group's number means another group in the container. Only the user's own can be kept.
        if spec.access.groups and os.geteuid() != 0 and not os.environ.get("CONTAINER_HOST"):
            spec = dataclasses.replace(spec, access=dataclasses.replace(spec.access, groups=("keep-groups",)))
        # Podman would hand the host's proxy, login and all, to the container.
        return ["--http-proxy=false", *gpus, *spec.arguments()]

    def create(self, spec: ContainerSpec) -> str:
        """Through the command, because Podman's Docker API takes CDI devices only in its newest releases."""
        return self._call(["create", *self.arguments(spec)]).split()[-1]

    def remove(self, container: str) -> None:
        # Podman's forced removal first waits ten seconds for an orderly stop.
        with contextlib.suppress(APIError):
            self.api.kill(container)
        super().remove(container)

    def _call(self, arguments: Sequence[str]) -> str:
        done = subprocess.run([self.program, *arguments], capture_output=True, encoding="utf-8", errors="replace")
        if done.returncode:
            raise CellError(f"podman: {done.stderr.strip()}")
        return done.stdout


CONNECTIONS: dict[str, type[Connection]] = {"docker": Connection, "podman": PodmanConnection}


def _podman_client(address: str) -> DockerClient:
    return DockerClient(base_url=address, **_CLIENT_OPTIONS)


def _stop_service(service: subprocess.Popen[bytes], folder: Path) -> None:
    service.kill()
    service.wait()
    shutil.rmtree(folder, ignore_errors=True)


def _innermost(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
