"""The `hookmatrix` command. Each subcommand is a module here with a function `run(options, settings)`."""

from __future__ import annotations

import atexit
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence

from hookmatrix.cli.logins import own_arguments
from hookmatrix.cli.opening import open_output_folder
from hookmatrix.cli.parser import parse
from hookmatrix.errors import ExitCode, HookmatrixError
from hookmatrix.settings import Settings
from hookmatrix.system.redaction import redact


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    atexit.register(gc.freeze)  # spares Python a last search for garbage among all that was imported
    if arguments is None:
        arguments = own_arguments()
    try:
        open_output_folder(arguments)
        options = parse(arguments)
        command = importlib.import_module(f"hookmatrix.cli.{options.command}")
        code = int(command.run(options, Settings.read(vars(options))))
        sys.stdout.flush()
    except HookmatrixError as error:
        print(f"hookmatrix: {redact(str(error))}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return ExitCode.INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return ExitCode.INTERRUPTED
    except OSError as error:
        print(f"hookmatrix: {redact(str(error))}; check that path and the disk's free space", file=sys.stderr)
        return ExitCode.COULD_NOT_RUN
    return code
