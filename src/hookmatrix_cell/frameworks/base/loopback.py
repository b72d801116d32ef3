"""Keeping two ranks on this machine's loopback interface."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import sys
import time
from pathlib import Path


def use_loopback() -> None:
    """Without this, the libraries look up the host's name, which a container with no network cannot resolve."""
    interface = "lo0" if sys.platform == "darwin" else "lo"
    for variable in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
        os.environ[variable] = interface


def agreed_ports(rank: int, meeting_place: Path, *, count: int) -> list[int]:
    """Free ports, the same for both ranks. Rank 0 chooses them, and the other waits for its choice."""
    choice = meeting_place / "ports.json"
    if rank == 0:
        with contextlib.ExitStack() as stack:
            servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
            ports = [server.getsockname()[1] for server in servers]
        draft = choice.with_suffix(".draft")
        draft.write_text(json.dumps(ports))
        draft.replace(choice)
    while not choice.exists():
        time.sleep(0.01)
    return list(json.loads(choice.read_text()))


def wait_for_port(port: int) -> None:
    """Until something listens there. The parent of the ranks keeps the time."""
    while True:
        with contextlib.suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.05)
