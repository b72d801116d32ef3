"""Huawei Ascend NPUs."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from hookmatrix.devices import cann
from hookmatrix.devices.base import (
    Access,
    Card,
    Device,
    Host,
    Mount,
    Symptom,
    container_variable,
    own_mounts,
    own_nodes,
)
from hookmatrix.errors import UnavailableError
from hookmatrix.matrix.cell import Cell

_CONTROL_NODES = ("/dev/davinci_manager", "/dev/devmm_svm", "/dev/hisi_hdc")
_NEWER_NODE_FOLDERS = ("/dev/uburma", "/dev/ummu")
_VERSION_FILE = "/usr/local/Ascend/driver/version.info"
_DRIVER_FILES = (
    "/usr/local/dcmi",
    "/usr/local/bin/npu-smi",
    "/usr/local/Ascend/driver/lib64",
    _VERSION_FILE,
    "/etc/ascend_install.info",
)
_OTHER_DRIVER_FILES = ("/usr/local/sbin/npu-smi",)
_USUAL_GROUP = "1000"
"""HwHiAiUser's, for a host whose nodes cannot be looked at."""
_RUNTIME = "ascend"
_PAIRED_CHIPS = ("a3",)
_LOGS = {"ASCEND_PROCESS_LOG_PATH": "{logs}"}


class Npu(Device):
    symptoms: Sequence[Symptom] = (
        Symptom(
            # The first three are npu-smi's. See https://github.com/vllm-project/vllm-ascend/issues/2542 for the others.
            r"-8020\b|-8005\b|device is used|\b(ret|drvErr) ?[:=] ?87\b|(?<![\d.:])507008\b",
            "another container holds the NPU, or the cell's user may not open it; stop that container, "
            "leave the card out with --cards, or check the group of /dev/davinciN",
            busy=True,
        ),
        Symptom(
            r"lib(hccl|ascendcl|acl_\w+|ge_runner)\.so",
            "a CANN library is missing; use a CANN base image, and list its set_env.sh under `source`",
        ),
        Symptom(
            r"lib(ascend_hal|drvdsmi_host|c_sec)\.so",
            "the Ascend driver's libraries are not in the cell; install the driver, or name them under `mounts`",
        ),
        Symptom(
            r"(?<![\d.:])(107001|207004)\b",
            "the cell asked for a card that it does not have; cards count from 0 inside, "
            "so leave ASCEND_RT_VISIBLE_DEVICES out of the cell's `env`",
        ),
        Symptom(
            r"driver.{0,60}(too old|not match|mismatch|not compatible)",
            "the Ascend driver does not match this CANN release; update it, or give the cell an older CANN",
        ),
    )

    def present(self, cell: Cell, host: Host) -> list[Card]:
        return [Card(numbers=(number,)) for number in _present(host)]

    def cards(self, cell: Cell, host: Host) -> list[Card]:
        present = _present(host)
        numbers = _numbers(",".join(host.named_cards)) if host.named_cards else _allowed(present, host)
        groups: list[tuple[str, ...]] = [(number,) for number in numbers]
        if cell.chip in _PAIRED_CHIPS:
            pairs = [(number, str(int(number) + 1)) for number in numbers if int(number) % 2 == 0]
            groups = [pair for pair in pairs if pair[1] in numbers]
        if not groups:
            raise UnavailableError(f"the cards {','.join(numbers)} make no whole {cell.chip} chip, such as 0 or 0,1")
        return [Card(numbers=group, seen=set(group) <= set(present)) for group in groups]

    def examples(self, cell: Cell) -> list[Card]:
        size = 2 if cell.chip in _PAIRED_CHIPS else 1
        starts = range(0, size * cell.card_count, size)
        return [Card(numbers=tuple(map(str, range(start, start + size))), seen=False) for start in starts]

    def access(self, cards: Sequence[Card], cell: Cell, host: Host) -> Access:
        # CANN wants its list of visible cards in rising order.
        numbers = sorted((number for card in cards for number in card.numbers), key=int)
        seen = all(card.seen for card in cards)

        def existing(usual: Sequence[str], other: Sequence[str]) -> list[str]:
            return [path for path in (*usual, *other) if host.has(path)] if seen else list(usual)

        nodes = [f"/dev/davinci{number}" for number in numbers]
        if cell.nodes is None:
            nodes += [node for path in existing(_CONTROL_NODES, _NEWER_NODE_FOLDERS) for node in host.nodes_at(path)]
        files = existing(_DRIVER_FILES, _OTHER_DRIVER_FILES) if cell.mounts is None else []
        groups = host.groups_of(nodes) if seen else (_USUAL_GROUP,)
        by_runtime = _RUNTIME in host.runtimes and cell.nodes is None and cell.mounts is None
        if by_runtime:
            nodes, files = [], []
        # The driver counts the nodes that a process can see from 0, whatever their names.
        positions = [str(_present(host).index(number)) for number in numbers] if seen else numbers
        return Access(
            nodes=(*(f"{host.path(node)}:{node}" for node in nodes), *own_nodes(cell)),
            mounts=(*(Mount(str(host.path(file)), file) for file in files), *own_mounts(cell)),
            groups=groups,
            runtime=_RUNTIME if by_runtime else None,
            container_env=_LOGS | ({"ASCEND_VISIBLE_DEVICES": ",".join(numbers)} if by_runtime else {}),
            process_env=_LOGS | {"ASCEND_RT_VISIBLE_DEVICES": ",".join(positions)},
        )

    def held_by(self, container: Mapping[str, Any]) -> set[str]:
        paths = [device["PathOnHost"] for device in container["HostConfig"].get("Devices") or ()]
        mapped = {match[1] for path in paths if (match := re.search(r"/davinci(\d+)$", path))}
        return mapped | set(_numbers(container_variable(container, "ASCEND_VISIBLE_DEVICES")))

    def driver(self, host: Host) -> str | None:
        with contextlib.suppress(OSError):
            if match := re.search(r"(?im)^version=(.+)$", host.path(_VERSION_FILE).read_text(errors="replace")):
                return match[1].strip()
        return None

    def check_image(self, cell: Cell) -> None:
        chip = cann.chip_of_image(_image(cell))
        if chip and cell.chip and chip != cell.chip:
            raise UnavailableError(
                f"no image for the chip {cell.chip}: {_image(cell)} is for {chip}\n"
                f"Give {cell.id} a `base_image` for {cell.chip}, or exclude it from the matrix."
            )

    def warnings(self, cell: Cell, host: Host) -> list[str]:
        if host.remote:
            return []
        warnings = []
        chips = sorted(cann.chips_of_host(host))
        if cell.chip and chips and cell.chip not in chips:
            warnings.append(
                f"the cell is for the chip {cell.chip}, and this host has {chips[0]}; set --chip {chips[0]}"
            )
        old_driver = host.in_containers and cann.driver_warning(_image(cell), self.driver(host) or "")
        if old_driver:
            warnings.append(old_driver)
        return warnings


def _image(cell: Cell) -> str:
    return cell.image or cell.base_image or ""


def _present(host: Host) -> list[str]:
    names = [] if host.remote else [node.name for node in host.path("/dev").glob("davinci*")]
    return sorted((match[1] for name in names if (match := re.fullmatch(r"davinci(\d+)", name))), key=int)


def _allowed(present: list[str], host: Host) -> list[str]:
    if not present:
        raise UnavailableError(f"no Ascend NPU was found: there is no {host.path('/dev/davinciN')}")
    by_variable = {
        "ASCEND_VISIBLE_DEVICES": present,
        "ASCEND_RT_VISIBLE_DEVICES": [str(position) for position in range(len(present))],
    }
    allowed = present
    for variable, names in by_variable.items():
        if value := host.environ.get(variable):
            listed = [number for number, name in zip(present, names, strict=True) if name in _numbers(value)]
            allowed = [number for number in allowed if number in listed]
            if not allowed:
                raise UnavailableError(f'{variable}="{value}" allows none of this machine\'s NPUs')
    return allowed


def _numbers(value: str) -> list[str]:
    """The cards in `0,2-4`, or in `Ascend910-0,Ascend910-2` as Kubernetes writes them."""
    numbers: list[int] = []
    for entry in value.split(","):
        if match := re.fullmatch(r"(?:[A-Za-z]\w*-)?(\d{1,3})(?:-(\d{1,3}))?", entry.strip()):
            numbers += range(int(match[1]), int(match[2] or match[1]) + 1)
    return list(dict.fromkeys(map(str, numbers)))
