"""Watching the programs in tests/inputs/watch with the real command and a real framework.

A faulty program names the kind of its fault in its first line, and marks the registering line with `# FAULT`.
`# CALLS n` marks a line whose hooks are called n times, and `# AT` one that bypasses a hook.
"""

import functools
import json
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support import ROOT
from support.project import HOOKMATRIX, Project

PROGRAMS = ROOT / "tests/inputs/watch"
KINDS = {"never-ran": {"bypassed"}, "ran-twice": {"recomputed", "piled-up"}}

# Importing a framework takes seconds, so each program runs in a fork of one process.
_EACH = """
import atexit, importlib, os, runpy, sys

folder, imports, *programs = sys.argv[1:]
for name in imports.split():
    importlib.import_module(name)
for number, program in enumerate(programs):
    if os.fork() == 0:
        for stream in (1, 2):
            os.dup2(os.open(f"{folder}/{number}.txt", os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
        sys.argv = [program]
        runpy.run_path(program, run_name="__main__")
        print("finished", flush=True)
        # To take the framework apart at the end would take another second.
        atexit._run_exitfuncs()
        os._exit(0)
    os.wait()
"""


@functools.cache
def python_with(framework):
    """The interpreter of the framework's CPU cell, or the one in HOOKMATRIX_TEST_TORCH_PYTHON and the like."""
    if chosen := os.environ.get(f"HOOKMATRIX_TEST_{framework.upper()}_PYTHON"):
        return chosen
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder), {"HOOKMATRIX_ENGINE": "venv", "HOOKMATRIX_LOCK_DIR": f"{folder}/locks"})
        project.run(
            "shell", f"{framework}_cpu", typed=f"python -c 'import sys; print(sys.executable)' >{folder}/path\n"
        )
        return Path(folder, "path").read_text().strip()


@dataclass
class Watched:
    """One program's share of a report."""

    program: Path
    output: str
    hooks: list
    findings: list
    notes: list

    def marked(self, mark):
        lines = self.program.read_text().splitlines()
        return {number: found for number, line in enumerate(lines, 1) if (found := re.search(f"# .*{mark}", line))}

    def check_calls(self):
        assert self.output.endswith("finished\n"), self.output
        expected = {line: int(found[1]) for line, found in self.marked(r"CALLS (\d+)").items()}
        counted = {line: sum(row["calls"] for row in self.hooks if row["user_line"] == line) for line in expected}
        assert counted == expected

    def check_fault(self):
        """The fault is reported at each marked line, and there is no other finding."""
        self.check_calls()
        kind = re.match(r"# kind: (\S+)", self.program.read_text())[1]
        reported = [each for each in self.findings + self.notes if each["kind"] in KINDS.get(kind, {kind})]
        assert {(each["file"], each["line"]) for each in reported + self.findings} == {
            (str(self.program), line) for line in self.marked("FAULT")
        }
        assert reported
        if bypassing := self.marked(r"\bAT\b"):
            assert {each["at_user_line"] for each in reported} == set(bypassing)


def run_each(python, programs, folder, imports, command=()):
    """Return what each program printed. `command` goes before the interpreter's arguments, in its place."""
    outputs = Path(tempfile.mkdtemp(dir=folder))
    (folder / "each.py").write_text(_EACH)
    arguments = [*(command or [python]), folder / "each.py", outputs, imports, *programs]
    ended = subprocess.run(arguments, cwd=folder, env=os.environ | {"OMP_NUM_THREADS": "1"}, capture_output=True)
    assert ended.returncode in (0, 1), ended.stderr.decode()
    texts = [(outputs / f"{number}.txt").read_text() for number in range(len(programs))]
    # torch's profiler logs the time.
    texts = [re.sub(r"(?m)^[A-Z]+:\d{4}-\d\d-\d\d .*\n", "", text) for text in texts]
    return dict(zip(programs, texts, strict=True))


def watch_each(python, programs, folder, imports):
    command = [*HOOKMATRIX, "watch", "--python", python, "--json", folder / "report.json"]
    outputs = run_each(python, programs, folder, imports, command)
    report = json.loads((folder / "report.json").read_text())

    def share(program, name):
        return [each for each in report[name] if each["user_file"] == str(program)]

    return {
        program: Watched(program, output, share(program, "hooks"), share(program, "findings"), share(program, "notes"))
        for program, output in outputs.items()
    }
