"""Run a command with the compile caches of its own build: `with_caches.py ROOT SUITE_NAME COMMAND...`.

A compiler's cache does not know of the plug-ins that changed the compiler. So each build has a folder of its own:

    ROOT/base-HASH/ or ROOT/overlay-HASH/    for each state of the installed code; `{environment_cache}`
        SUITE_NAME/                          for each suite with the cell's settings; `{cache}`

The host cannot know the hash. It writes ROOT/@environment and ROOT/@suite into the variables, and they are filled here.
"""

from __future__ import annotations

import fcntl
import os
import shutil
import signal
import sys
from pathlib import Path

from installed_code import IN_OVERLAY, code_hash

KEPT_FOLDERS = 4
"""Of each kind, such as `overlay`, so that a series of builds does not displace the caches of a plain run."""
LAST_USED = ".last-used"

_CACHE_VARIABLES = (
    "ASCEND_CACHE_PATH",
    "CUDA_CACHE_PATH",
    "CUPY_CACHE_DIR",
    "JAX_COMPILATION_CACHE_DIR",
    "MS_COMPILER_CACHE_PATH",
    "NUMBA_CACHE_DIR",
    "PADDLE_EXTENSION_DIR",
    "PYTORCH_KERNEL_CACHE_PATH",
    "TORCHINDUCTOR_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "TRITON_CACHE_DIR",
    "TRITON_HOME",
)
"""If one of these is not set, its cache lies in HOME or TMPDIR, which are new in each run, or in XDG_CACHE_HOME."""


def use(folder: Path) -> None:
    """Make the folder, and keep it from removal until the command has ended."""
    folder.mkdir(exist_ok=True)
    descriptor = os.open(folder / LAST_USED, os.O_RDWR | os.O_CREAT, 0o666)
    os.set_inheritable(descriptor, True)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    os.utime(descriptor)


def remove_old_siblings(folder: Path) -> None:
    kind = folder.name.partition("-")[0]
    stamps = sorted(folder.parent.glob(f"{kind}-*/{LAST_USED}"), key=os.path.getmtime, reverse=True)
    for stamp in stamps[KEPT_FOLDERS:]:
        with stamp.open("r+") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
        shutil.rmtree(stamp.parent, ignore_errors=True)


def variables(root: Path, environment: Path, suite: Path) -> dict[str, str]:
    filled = {}
    for name, value in os.environ.items():
        # A fixed folder, from the caller, an image or the matrix, would be shared by all builds.
        if name in _CACHE_VARIABLES and f"{root}/@" not in value:
            (suite / name).mkdir(exist_ok=True)
            filled[name] = str(suite / name)
        else:
            filled[name] = value.replace(f"{root}/@environment", str(environment)).replace(f"{root}/@suite", str(suite))
    return filled


def main(root: Path, suite_name: str, command: list[str]) -> None:
    kind = "overlay" if IN_OVERLAY else "base"
    environment = root / f"{kind}-{code_hash()}"
    suite = environment / suite_name
    root.mkdir(parents=True, exist_ok=True)
    with (root / ".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for folder in (environment, suite):
            use(folder)
            remove_old_siblings(folder)
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execvpe(command[0], command, variables(root, environment, suite))


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
    except OSError as error:
        sys.exit(f"cannot start the cell with its compile caches in {sys.argv[1]}: {error}")
