"""Running a user's program as if the shell had started it: with our streams, and with each signal once."""

from __future__ import annotations

import signal
import subprocess
from collections.abc import Mapping, Sequence
from types import FrameType

_PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_SECONDS_FOR_A_SIGNAL = 0.2


def run_in_foreground(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Return the program's exit code, or minus the number of the signal that ended it.

    Ctrl-C reaches the whole process group, and `kill` only this process, which must then pass the signal on. An idle
    process in the group tells which it was: it dies of a signal to the group.
    """
    witnesses = [_start_witness()]
    programs: list[subprocess.Popen[bytes]] = []

    def pass_on(number: int, frame: FrameType | None) -> None:
        witness = witnesses[-1]
        try:
            witness.wait(_SECONDS_FOR_A_SIGNAL)
        except subprocess.TimeoutExpired:
            if not programs:
                raise KeyboardInterrupt from None
            programs[0].send_signal(number)
        else:
            witnesses.append(_start_witness())

    # A signal that is ignored, as under nohup, stays so for the program.
    heeded = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
    earlier = {number: signal.signal(number, pass_on) for number in heeded}
    try:
        programs.append(subprocess.Popen(command, env=environment, close_fds=False))
        return programs[0].wait()
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
        for witness in witnesses:
            witness.communicate()


def _start_witness() -> subprocess.Popen[bytes]:
    return subprocess.Popen(["/bin/sh", "-c", "read line"], stdin=subprocess.PIPE)
