"""What can happen to a run. Each fault returns whether it found something to act on."""

import contextlib
import os
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass

from docker.errors import APIError

from support.images import our_containers
from support.processes import marked_processes


@dataclass(frozen=True)
class Fault:
    inject: Callable
    needs_container: bool = False
    through_relay: bool = False
    may_lose: float = 0
    """Cases that finished within so many seconds before the fault had no way left to reach the reports."""
    needs_clean: bool = False
    """Nothing that is alive can remove the run's containers, until `hookmatrix clean` or the next run does."""


def signals(*numbers):
    def inject(run):
        for number in numbers:
            run.process.send_signal(number)
            time.sleep(0.05)
        return True

    return inject


def kill_process(*words):
    """Kill one of the run's own processes, inside a container or not."""

    def inject(run):
        for pid, command in sorted(marked_processes(run.mark).items(), reverse=True):
            if any(word in command for word in words):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
                    return True
        return False

    return inject


def on_container(action):
    def inject(run):
        for container in our_containers(run.engine, run.project):
            with contextlib.suppress(APIError):
                action(run.engine.api, container)
                return True
        return False

    return inject


def stall_and_interrupt(seconds):
    def inject(run):
        run.relay.stall(seconds)
        return signals(signal.SIGINT)(run)

    return inject


def cut_engine(run):
    run.relay.cut()
    return True


FAULTS = {
    "SIGINT": Fault(signals(signal.SIGINT)),
    "SIGINT three times": Fault(signals(*[signal.SIGINT] * 3)),
    "SIGTERM": Fault(signals(signal.SIGTERM)),
    "SIGHUP": Fault(signals(signal.SIGHUP)),
    "SIGKILL": Fault(signals(signal.SIGKILL), may_lose=30, needs_clean=True),
    "worker killed": Fault(kill_process("runner/worker.py")),
    "supervisor killed": Fault(kill_process("-m hookmatrix_cell.runner")),
    "builder killed": Fault(kill_process(" build --force-rm", " install ")),
    "container killed": Fault(on_container(lambda api, container: api.kill(container)), needs_container=True),
    "container removed": Fault(
        on_container(lambda api, container: api.remove_container(container, force=True)), needs_container=True
    ),
    "slow engine, SIGINT": Fault(stall_and_interrupt(2.5), needs_container=True, through_relay=True, may_lose=0.5),
    "silent engine, SIGINT": Fault(stall_and_interrupt(6), needs_container=True, through_relay=True, may_lose=0.5),
    "engine gone": Fault(cut_engine, needs_container=True, through_relay=True, may_lose=0.5, needs_clean=True),
}
