"""A program as a fixed case of the hook suite."""

from __future__ import annotations

import contextlib
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from hookmatrix_cell.programs import twins
from hookmatrix_cell.programs.dialects import DIALECTS, Dialect
from hookmatrix_cell.programs.execution import Execution, run_into, run_source
from hookmatrix_cell.programs.model import Program
from hookmatrix_cell.programs.reference.prediction import predict
from hookmatrix_cell.programs.symptoms import comparable_checks, symptom_of
from hookmatrix_cell.programs.writer import write

if TYPE_CHECKING:
    from hookmatrix_cell.harness import Harness

_TWIN_FIRST_LINE = 1000
_numbers = itertools.count()


def expect_program(fw: Harness, program: Program) -> None:
    """Run the program in the framework's own API, and check each of its values against the reference."""
    dialect = DIALECTS[fw.adapter.stack.framework].on(fw.adapter.stack, fw.mode)
    prediction = predict(program, dialect.setting)
    execution = Execution()
    try:
        with _new_file() as file, fw.adapter.uncompiled(fw.mode):
            run_into(execution, fw.adapter, dialect, write(program, dialect).text(), file)
    except Exception:
        _check_twin(fw, dialect, program)
        raise
    finally:
        for label, observed in comparable_checks(program, prediction, execution).items():
            fw.expect(label, observed, prediction.checks[label])
        if execution.wrong_device:
            fw.trial.invalid.append(f"a tensor lay on {execution.wrong_device}, not on {fw.adapter.device}")

    if execution.compiled:
        fw.trial.mode_proven = True
    elif not dialect.is_eager:
        fw.trial.invalid.append(f"the model was to run in {fw.mode} mode, but no compiled graph ran")
    if symptom_of(program, prediction, execution):
        _check_twin(fw, dialect, program)


def _check_twin(fw: Harness, dialect: Dialect, program: Program) -> None:
    """A failure says nothing of hooks if the program fails without them too."""
    twin = twins.without_hooks(program)
    # Compilers cache by code, and a function that starts on the same line would count as the program's own.
    text = "\n" * _TWIN_FIRST_LINE + write(twin, dialect).text()
    with _new_file() as file, fw.adapter.uncompiled(fw.mode):
        execution = run_source(fw.adapter, dialect, text, file)
    symptom = symptom_of(twin, predict(twin, dialect.setting), execution)
    if symptom:
        fw.trial.mistakes.append(f"the program fails without any hook: {symptom.what_came}")


@contextlib.contextmanager
def _new_file() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="hookmatrix-") as folder:
        yield Path(folder, f"fixed_program_{next(_numbers)}.py")
