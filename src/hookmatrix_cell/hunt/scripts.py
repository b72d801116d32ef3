"""A failing program as a script that needs only the framework. It exits with 0 if that is right, and 1 if not."""

from __future__ import annotations

import contextlib
import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from hookmatrix_cell.isolation.process import Interpreter, Process
from hookmatrix_cell.programs import model
from hookmatrix_cell.programs.model import Program
from hookmatrix_cell.programs.reference.prediction import ZEROS
from hookmatrix_cell.programs.scripts import Symptom, framed
from hookmatrix_cell.programs.syntax import Syntax
from hookmatrix_cell.programs.writer import Check, write


def script_of(program: Program, symptom: Symptom, syntax: Syntax, *, versions: str, hang_seconds: float) -> str:
    source = write(program, syntax)
    steps = _steps(program, source.steps, symptom)
    return framed(source, steps, symptom, syntax, versions=versions, hang_seconds=hang_seconds)


def run_script(script: str, longest_wait: float) -> tuple[int, str]:
    """The exit status and the output of a script, in a new Python."""
    deadline = time.monotonic() + 2 * longest_wait  # once for the import, and once for a hang
    output = bytearray()
    with tempfile.TemporaryDirectory(prefix="hookmatrix-replay-") as folder:
        path = Path(folder, "finding.py")
        path.write_text(script, encoding="utf-8")
        process = Process(Interpreter(arguments=[str(path)], variables=os.environ), output.extend)
        with contextlib.closing(process):
            while process.status is None and time.monotonic() < deadline:
                process.receive()
    if process.status is None:
        return 2, f"the script did not end within {2 * longest_wait:g} s"
    return process.status, output.decode(errors="replace")


def _steps(program: Program, steps: Sequence[str | Check], symptom: Symptom) -> list[str]:
    lines = []
    for step in steps:
        if isinstance(step, str):
            lines.append(step)
        elif step.label == symptom.label:
            return [*lines, *_comparison(program, step, symptom)]
        elif symptom.kind != "wrong":
            # A framework that computes lazily fails only when it is asked for a value.
            lines.append(f"print({step.expression})")
    return lines


def _comparison(program: Program, check: Check, symptom: Symptom) -> list[str]:
    kinds = {hook.log: hook.kind for hook in program.hooks}
    expression = check.expression
    if kinds.get(check.label) in model.GRADIENT_HOOKS:
        nonzero = f"(g.tolist() for g in {expression} if g is not None and g.abs().sum().item() != 0)"
        got = f"sorted{nonzero}"
    elif check.label in kinds:
        got = f"[tensor.tolist() for tensor in {expression}]"
    elif check.label.startswith("gradient"):
        got = f"None if {expression} is None else {expression}.tolist()"
    else:
        got = f"{expression}.tolist()"
    is_right = f"got == {symptom.expected}"
    if check.label.startswith("gradient") and symptom.expected == ZEROS:
        is_right = f"got in (None, {ZEROS})"
    return [f"got = {got}", 'print("got", got)', f"sys.exit(0 if {is_right} else 1)"]
