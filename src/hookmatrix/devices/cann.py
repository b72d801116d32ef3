"""Whether an image's CANN suits the host's chip and driver. The image's name is all that is known before the pull."""

from __future__ import annotations

import contextlib
import re

from hookmatrix.devices.base import Host

_HUAWEI = "0x19e5"
_CHIP_OF_PCI_DEVICE = {"0xd500": "310p", "0xd801": "910", "0xd802": "910b", "0xd803": "a3"}
_OLDEST_DRIVER = {(8, 5): (25, 0), (9, 1): (25, 2)}
"""From each CANN release on. These are from the table of compatible drivers in the release notes of CANN 9.1.0."""


def chip_of_image(image: str) -> str | None:
    """As in cann:9.1.0-910b-ubuntu22.04-py3.11."""
    name = image.rpartition("/")[2]
    match = re.search(r"[:-](310p|910b?|a3|950)(?:-|$)", name)
    return match[1] if match else None


def chips_of_host(host: Host) -> set[str]:
    chips = set()
    for device in host.path("/sys/bus/pci/devices").glob("*"):
        with contextlib.suppress(OSError, KeyError):
            if (device / "vendor").read_text().strip() == _HUAWEI:
                chips.add(_CHIP_OF_PCI_DEVICE[(device / "device").read_text().strip()])
    return chips


def driver_warning(image: str, driver: str) -> str | None:
    cann = _release(r"cann[:-]?(\d+)\.(\d+)", image)
    installed = _release(r"^(\d+)\.(\d+)", driver)
    if cann is None or installed is None:
        return None
    oldest = max((needed for since, needed in _OLDEST_DRIVER.items() if since <= cann), default=installed)
    if installed >= oldest:
        return None
    return (
        f"CANN {cann[0]}.{cann[1]} needs the Ascend driver {oldest[0]}.{oldest[1]} or later, and this host has "
        f"{driver}; update it, or give the cell a `base_image` with an older CANN"
    )


def _release(pattern: str, text: str) -> tuple[int, int] | None:
    match = re.search(pattern, text)
    return (int(match[1]), int(match[2])) if match else None
