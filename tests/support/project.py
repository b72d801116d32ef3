"""A user's folder, in which the real command runs."""

import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass, field
from pathlib import Path

from ruamel.yaml import YAML

from support import ROOT

HOOKMATRIX = (sys.executable, "-m", "hookmatrix")
NOX = (sys.executable, "-m", "nox", "--noxfile", str(ROOT / "noxfile.py"))


def user_environment():
    return {name: value for name, value in os.environ.items() if not name.startswith(("HOOKMATRIX_", "_HOOKMATRIX_"))}


@dataclass
class Project:
    folder: Path
    env: dict = field(default_factory=dict)
    started: list = field(default_factory=list)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def suite(self, text):
        """Have every run use a suite of one file."""
        self.env["HOOKMATRIX_SUITE"] = str(self.write("suite/test_it.py", text).parent)

    def matrix(self, **cells):
        """The project's own matrix, with these settings laid over its cells."""
        matrix = YAML(typ="base").load(ROOT / "matrix.yaml")
        for name, block in cells.items():
            matrix["cells"][name] = matrix["cells"].get(name, {}) | block
        self.write("matrix.yaml", json.dumps(matrix))

    def start(self, *arguments, program=HOOKMATRIX, env=None, **options):
        environ = user_environment() | {"_HOOKMATRIX_FOLDER": str(self.folder), "NOX_SCRIPT_MODE": "none"}
        defaults = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = subprocess.Popen(
            [*program, *map(str, arguments)],
            cwd=self.folder,
            env={name: str(value) for name, value in (environ | self.env | (env or {})).items() if value is not None},
            encoding="utf-8",
            errors="replace",
            **defaults | options,
        )
        self.started.append(process)
        return process

    def run(self, *arguments, code=0, typed=None, **options):
        """Run to the end, require the exit code, and return all that was printed."""
        process = self.start(*arguments, **options, **({"stdin": subprocess.PIPE} if typed else {}))
        output = process.communicate(typed, timeout=1200)[0]
        assert process.returncode == code, output
        return output

    def results(self, out="reports"):
        return json.loads((self.folder / out / "results.json").read_text(encoding="utf-8"))

    def cell(self, name=None, out="reports"):
        (cell,) = (cell for cell in self.results(out)["cells"] if name in (None, cell["id"]))
        return cell

    def outcomes(self, name=None, out="reports"):
        return {case["id"].rpartition("::")[2]: case["outcome"] for case in self.cell(name, out)["cases"]}

    def stop_all(self):
        for process in self.started:
            if process.poll() is None:
                process.terminate()
                process.communicate(timeout=30)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.1)
    return value
