"""NVIDIA GPUs."""

from __future__ import annotations

import itertools
import re
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

from hookmatrix.devices.base import Access, Card, Device, Host, Symptom, container_variable, own_mounts, own_nodes
from hookmatrix.devices.cuda_builds import CudaBuild
from hookmatrix.errors import UnavailableError
from hookmatrix.matrix.cell import Cell


class Cuda(Device):
    symptoms: Sequence[Symptom] = (
        Symptom(
            r"could not select device driver|nvidia-container-(cli|runtime-hook).*(not found|no such file)",
            "Docker has no GPU runtime; install the NVIDIA Container Toolkit and restart Docker",
        ),
        Symptom(
            r"failed to discover GPU vendor from CDI",
            "Docker does not know the GPU; install the NVIDIA Container Toolkit, "
            "run `nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml` and restart Docker",
        ),
        Symptom(
            r"unresolvable CDI devices|stat nvidia\.com/gpu",
            "Podman does not know the GPU; run `nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`",
        ),
        Symptom(
            r"driver.{0,40}(too old|insufficient)|unsatisfied condition: cuda",
            "the NVIDIA driver is too old for this cell's CUDA; update it, or give the cell an older CUDA",
        ),
        Symptom(
            r"no kernel image is available",
            "this build has no code for the GPU's architecture; give the cell a build for a matching CUDA",
        ),
        Symptom(
            r"devices?(\(s\))? (are|is/are) busy or unavailable",
            "another process holds the GPU in exclusive mode; end it, or leave that card out with --cards",
            busy=True,
        ),
    )

    def present(self, cell: Cell, host: Host) -> list[Card]:
        return [] if host.remote else _found(host)

    def cards(self, cell: Cell, host: Host) -> list[Card]:
        found = self.present(cell, host)
        if host.named_cards:
            return [_match(name, found) or Card(numbers=(name,), seen=False) for name in host.named_cards]
        if not found:
            raise UnavailableError("no NVIDIA GPU was found: nvidia-smi lists none, and there is no /dev/nvidiaN")
        # Inside a container the runtime has applied NVIDIA_VISIBLE_DEVICES already, and renumbered the cards.
        value = host.environ.get("NVIDIA_VISIBLE_DEVICES", "all")
        if value != "all" and not _in_container(host):
            found = _allowed("NVIDIA_VISIBLE_DEVICES", value, [_match(name, found) for name in _names(value)])
        value = host.environ.get("CUDA_VISIBLE_DEVICES", "all")
        if value != "all":
            # CUDA counts among the cards that it can see, and stops at the first entry that names none.
            by_position = {str(position): card for position, card in enumerate(found)}
            listed = (by_position.get(name) if name.isdecimal() else _match(name, found) for name in _names(value))
            found = _allowed("CUDA_VISIBLE_DEVICES", value, list(itertools.takewhile(bool, listed)))
        return found

    def examples(self, cell: Cell) -> list[Card]:
        return [Card(numbers=(str(number),), seen=False) for number in range(cell.card_count)]

    def access(self, cards: Sequence[Card], cell: Cell, host: Host) -> Access:
        names = tuple(card.uuid or card.numbers[0] for card in cards)
        return Access(
            gpus=names,
            nodes=own_nodes(cell),
            mounts=own_mounts(cell),
            # NVIDIA's images say this themselves. It makes the runtime mount the driver's CUDA library.
            container_env={"NVIDIA_DRIVER_CAPABILITIES": "compute,utility"},
            process_env={"CUDA_VISIBLE_DEVICES": ",".join(names), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"},
        )

    def held_by(self, container: Mapping[str, Any]) -> set[str]:
        # A container that asks for all GPUs, as monitors do, holds none in particular.
        requests = container["HostConfig"].get("DeviceRequests") or ()
        named = {name.rpartition("=")[2] for request in requests for name in request.get("DeviceIDs") or ()}
        return named | set(_names(container_variable(container, "NVIDIA_VISIBLE_DEVICES")))

    def driver(self, host: Host) -> str | None:
        return next(iter(_query("driver_version", host)), None)

    def suited(self, cards: list[Card], cell: Cell, host: Host) -> list[Card]:
        build = CudaBuild.of(cell)
        if build is None or host.remote:
            return cards
        remedy = f"Give {cell.id} another `version`, `packages` and `indexes` in the matrix: see docs/devices.md."
        driver_problem = build.driver_problem(self.driver(host) or "")
        # NVIDIA's own images bring libraries with which some older drivers run a newer CUDA.
        if driver_problem and not re.search("nvidia|cuda", cell.base_image or ""):
            raise UnavailableError(f"{driver_problem}\n{remedy}")

        problems = {}
        for row in _query("uuid,compute_cap", host):
            uuid, _, capability = row.partition(",")
            problems[uuid.strip()] = build.card_problem(capability.strip())
        suited = [card for card in cards if not problems.get(str(card.uuid))]
        if not suited:
            raise UnavailableError(f"{problems[str(cards[0].uuid)]}\n{remedy}")
        return suited


def _found(host: Host) -> list[Card]:
    rows = [row.partition(",") for row in _query("index,uuid", host)]
    if rows:
        return [Card(numbers=(index.strip(),), uuid=uuid.strip()) for index, _, uuid in rows]
    # A node's number is not the card's index, so the nodes only tell how many there are.
    nodes = [node for node in host.path("/dev").glob("nvidia*") if re.fullmatch(r"nvidia\d+", node.name)]
    return [Card(numbers=(str(index),)) for index in range(len(nodes))]


def _query(fields: str, host: Host) -> list[str]:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        return subprocess.check_output(
            command, env=host.environ, stderr=subprocess.DEVNULL, text=True, timeout=30
        ).splitlines()
    except (OSError, subprocess.SubprocessError):
        return []


def _names(value: str) -> list[str]:
    return [name.strip() for name in value.split(",") if name.strip()]


def _match(name: str, found: Sequence[Card]) -> Card | None:
    if name.startswith("MIG-"):
        return Card(numbers=(name,), uuid=name)
    return next((card for card in found if name in card.numbers or (card.uuid or "").startswith(name)), None)


def _allowed(variable: str, value: str, cards: Sequence[Card | None]) -> list[Card]:
    if allowed := list(dict.fromkeys(filter(None, cards))):
        return allowed
    raise UnavailableError(f'{variable}="{value}" allows none of this machine\'s GPUs')


def _in_container(host: Host) -> bool:
    marks = ("/.dockerenv", "/run/.containerenv")
    return "KUBERNETES_SERVICE_HOST" in host.environ or any(host.path(mark).exists() for mark in marks)
