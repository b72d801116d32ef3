"""What the user asked of nox. A child of `nox -j` sees only its own name, so the parent hands this down."""

from __future__ import annotations

import argparse
import atexit
import json
import os
import signal
import sys
from typing import NamedTuple

from hookmatrix.run.identity import RunId

_VARIABLE = "_HOOKMATRIX_NOX"


class Invocation(NamedTuple):
    run: RunId
    names: list[str] | None
    tags: list[str] | None
    keywords: str | None
    jobs: str

    @classmethod
    def of_this_run(cls) -> Invocation:
        parent, *fields = json.loads(os.environ.get(_VARIABLE, "[0]"))
        # A nox that a session starts, as the project's tests do, is a run of its own.
        if parent == os.getppid() and "--no-dependencies" in sys.argv:
            return cls(RunId(*fields[0]), *fields[1:])

        parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
        parser.add_argument("-s", "-e", "--sessions", "--session", dest="names", nargs="*")
        parser.add_argument("-t", "--tags", nargs="*")
        parser.add_argument("-k", "--keywords")
        parser.add_argument("-j", "--parallel", dest="jobs", default="1")
        parser.add_argument("-l", "--list", "--list-sessions", dest="listing", action="store_true")
        # These take no value, and can stand joined to one of the above, as in -xs.
        for switch in ("-x", "-r", "-R", "-v", "-N", "-ts"):
            parser.add_argument(switch, action="store_true")
        own = sys.argv[1 : sys.argv.index("--")] if "--" in sys.argv else sys.argv[1:]
        given = parser.parse_known_args(own)[0]
        if given.names is None and os.environ.get("NOXSESSION"):
            given.names = os.environ["NOXSESSION"].split(",")

        invocation = cls(RunId.new(), given.names, given.tags, given.keywords, given.jobs)
        os.environ[_VARIABLE] = json.dumps([os.getpid(), [invocation.run.began, invocation.run.token], *invocation[1:]])
        if not given.listing:
            # nox stops its children on Ctrl-C, but would leave them running on SIGTERM.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            atexit.register(_print_results, invocation)
        return invocation


def _print_results(invocation: Invocation) -> None:
    from hookmatrix.sessions.ending import print_if_ours

    print_if_ours(invocation.run)


def return_to_users_folder() -> None:
    """nox moves to the noxfile's folder at its start and for each session. The user's paths start from their own."""
    os.chdir(os.environ.get("_HOOKMATRIX_FOLDER", "."))
