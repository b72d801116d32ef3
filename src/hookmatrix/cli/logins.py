"""Take logins off this process's command line, where any user's `ps` would show them."""

from __future__ import annotations

import json
import os
import sys

from hookmatrix.system.redaction import has_login, redact

_VARIABLE = "_HOOKMATRIX_ARGUMENTS"


def own_arguments() -> list[str]:
    """The command's arguments. If one holds a login, the process first starts again with them in its environment."""
    handed_over = os.environ.pop(_VARIABLE, None)
    if handed_over is not None:
        arguments: list[str] = json.loads(handed_over)
        return arguments
    if any(map(has_login, sys.argv[1:])):
        masked = [sys.executable, *map(redact, sys.orig_argv[1:])]
        os.execve(sys.executable, masked, os.environ | {_VARIABLE: json.dumps(sys.argv[1:])})
    return sys.argv[1:]
