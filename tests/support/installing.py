"""hookmatrix itself, as a user installs it."""

import subprocess
import sys

UV = (sys.executable, "-m", "uv")


def installed(folder, source):
    """The command of a hookmatrix that was installed from `source`."""
    subprocess.run([*UV, "venv", "--python", sys.executable, folder], check=True)
    subprocess.run([*UV, "pip", "install", "--python", folder, source], check=True)
    return (folder / "bin/hookmatrix",)
