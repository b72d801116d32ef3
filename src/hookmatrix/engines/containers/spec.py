"""A cell's container as a value, from which both the engine's request and the printed command are made."""

from __future__ import annotations

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hookmatrix.devices.base import Access, Mount
from hookmatrix.engines.base import Launch, runner_command
from hookmatrix.payload.contents import ENTER, LIBRARY
from hookmatrix.system.platforms import Platform

ROOT = "/tmp/hookmatrix"
CACHE = "/var/cache/hookmatrix"
PYTHON = "python3"
USER, UID = "hookmatrix", 10001
HOSTNAME = "hookmatrix"
"""Fixed, because it is part of the key of Jittor's cache."""

# A run copies the payload in before the start. The printed command gives it on standard input instead.
_START = f'[ -d {ROOT} ] || tar -xf - -C /tmp || exit; cd {ROOT}/{LIBRARY} && exec bash {ROOT}/{ENTER} "$@"'


@dataclass(frozen=True, kw_only=True)
class ContainerSpec:
    image: str
    command: tuple[str, ...]
    user: str
    env: Mapping[str, str]
    volume: str
    access: Access
    labels: Mapping[str, str]
    shm: int
    memory: int | None
    cpus: float | None
    platform: Platform | None
    interactive: bool
    terminal: bool

    @classmethod
    def of(
        cls,
        launch: Launch,
        labels: Mapping[str, str],
        platform: Platform | None,
        interactive: Sequence[str] = (),
        *,
        terminal: bool = False,
    ) -> ContainerSpec:
        cell = launch.cell
        command = launch.with_caches(ROOT, PYTHON, interactive or runner_command(ROOT, PYTHON))
        return cls(
            image=launch.environment.location,
            command=("-c", _START, "hookmatrix", *command),
            user=cell.user or f"{UID}:{UID}",
            env={"USER": USER, "LANG": "C.UTF-8"} | launch.variables(ROOT, CACHE, launch.access.container_env),
            volume=launch.environment.cache,
            access=launch.access,
            labels=labels,
            shm=_bytes(cell.shm),
            memory=_bytes(cell.memory) if cell.memory else None,
            cpus=cell.cpus,
            platform=platform,
            interactive=bool(interactive),
            terminal=terminal,
        )

    def container_options(self) -> dict[str, Any]:
        return {
            "image": self.image,
            "entrypoint": ["sh"],
            "command": list(self.command),
            "user": self.user,
            "environment": dict(self.env),
            "hostname": HOSTNAME,
            "labels": dict(self.labels),
            "platform": self.platform and str(self.platform),
            "stdin_open": self.interactive,
            "tty": self.terminal,
            "use_config_proxy": False,
        }

    def host_options(self) -> dict[str, Any]:
        access = self.access
        binds = [
            {"Type": "bind", "Source": m.source, "Target": m.target, "ReadOnly": m.read_only} for m in access.mounts
        ]
        gpus = [{"device_ids": list(access.gpus), "capabilities": [["gpu"]]}] if access.gpus else None
        return {
            "init": True,
            "network_mode": "none",
            "cap_drop": ["ALL"],
            "security_opt": ["no-new-privileges"],
            "shm_size": self.shm,
            "mem_limit": self.memory,
            "memswap_limit": self.memory,
            "nano_cpus": self.cpus and round(self.cpus * 1e9),
            "mounts": [{"Type": "volume", "Source": self.volume, "Target": CACHE}, *binds],
            "devices": [f"{node}:rwm" for node in access.nodes],
            "device_requests": gpus,
            "group_add": list(access.groups),
            "runtime": access.runtime,
        }

    def arguments(self) -> list[str]:
        """For `docker run` or `podman run`, apart from GPUs, which the two ask for differently."""
        access = self.access
        single = {
            "network": "none",
            "cap-drop": "ALL",
            "security-opt": "no-new-privileges",
            "hostname": HOSTNAME,
            "user": self.user,
            "shm-size": self.shm,
            "memory": self.memory,
            "memory-swap": self.memory,
            "cpus": self.cpus,
            "platform": self.platform,
            "runtime": access.runtime,
        }
        return [
            "--init",
            *(["--interactive"] if self.interactive else []),
            *(["--tty"] if self.terminal else []),
            *(f"--{name}={value}" for name, value in single.items() if value),
            f"--mount=type=volume,source={self.volume},target={CACHE}",
            *(f"--mount={_bind(mount)}" for mount in access.mounts),
            *(f"--device={node}:rwm" for node in access.nodes),
            *(f"--group-add={group}" for group in access.groups),
            *(f"--env={name}={value}" for name, value in self.env.items()),
            *(f"--label={name}={value}" for name, value in self.labels.items()),
            "--entrypoint=sh",
            self.image,
            *self.command,
        ]


def _bind(mount: Mount) -> str:
    """The engines read this option as a line of CSV."""
    fields = ["type=bind", f"source={mount.source}", f"target={mount.target}", *(["readonly"] * mount.read_only)]
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(fields)
    return line.getvalue()


def _bytes(size: str) -> int:
    size = size.lower().rstrip("ib")
    return int(size[:-1]) << {"k": 10, "m": 20, "g": 30}[size[-1]]
