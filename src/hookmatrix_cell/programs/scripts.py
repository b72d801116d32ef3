"""What a script shows, and its frame: it exits with 0 if the framework is right, 1 if not, and 2 if it cannot tell."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from hookmatrix_cell.programs.syntax import Syntax
from hookmatrix_cell.programs.writer import Source

LONGEST_SCRIPT = 40

_STATUSES = "Exit status: 0 right, 1 wrong, 2 cannot tell."
_ON_ERROR = "sys.excepthook = lambda *error: (traceback.print_exception(*error), os._exit({status}))"
_IN_A_CHILD = (
    'if "--child" not in sys.argv:  # a crash cannot be caught, so the program runs in a child',
    '    status = subprocess.run([sys.executable, __file__, "--child"]).returncode',
    "    sys.exit(1 if status < 0 else status)",
)
_MESSAGE_SIZE = 200
# Several numbers in a row count as one, since a printed tensor's spacing depends on its values.
_NAMES_AND_NUMBERS = re.compile(r"\S*\d\S*(?:\s+\S*\d\S*)*|'[^']*'|\"[^\"]*\"")


@dataclass(frozen=True, kw_only=True)
class Symptom:
    """Two symptoms are equal if they could be the same defect in two programs."""

    kind: str
    """`wrong`, `raises`, `crashes` or `hangs`."""
    exception: str | None = None
    pattern: str = ""
    """The start of the exception's message, without what changes from one program to the next."""
    message: str = field(default="", compare=False)
    label: str = field(default="", compare=False)
    """The first check that was wrong."""
    expected: Any = field(default=None, compare=False)
    observed: Any = field(default=None, compare=False)

    @classmethod
    def of_error(cls, exception: str, whole_message: str) -> Symptom:
        message = _cause(whole_message)
        pattern = _NAMES_AND_NUMBERS.sub("_", message)[:60]
        return cls(kind="raises", exception=exception, pattern=pattern, message=message)

    @property
    def what_was_expected(self) -> str:
        return f"{self._subject} = {self.expected}" if self.kind == "wrong" else "the program runs to its end"

    @property
    def what_came(self) -> str:
        if self.kind == "wrong":
            return f"{self._subject} = {self.observed}"
        if self.kind == "raises":
            return f"{self.exception}: {self.message}"
        return self.message

    @property
    def _subject(self) -> str:
        return self.label.partition(" at check ")[0]


def framed(
    source: Source, steps: Sequence[str], symptom: Symptom, syntax: Syntax, *, versions: str, hang_seconds: float = 0
) -> str:
    """The script that has these steps, and the source's imports and definitions."""
    header = [
        f"# Expected: {symptom.what_was_expected}",
        f"# Got:      {symptom.what_came}",
        f"# With {versions}, on {syntax.device} in {syntax.mode.name} mode. {_STATUSES}",
    ]
    modules = {"os", "sys", "traceback", *source.standard_modules}
    before_imports = [_ON_ERROR.format(status=_status_after_an_error(symptom))]
    after_imports = [*syntax.setup_steps(), *syntax.device_selection(), *source.settings]
    if symptom.kind == "crashes":
        modules.add("subprocess")
        before_imports += _IN_A_CHILD
    if symptom.kind == "hangs":
        modules.add("faulthandler")
        after_imports.append(f"faulthandler.dump_traceback_later({math.ceil(hang_seconds)}, exit=True)")

    opening = [*header, f"import {', '.join(sorted(modules))}", *before_imports, *source.imports, *after_imports]
    parts = [opening, *source.definitions, steps]
    length = sum(map(len, parts))
    has_room_for_gaps = length + len(parts) - 1 <= LONGEST_SCRIPT
    separator = "\n\n" if has_room_for_gaps else "\n"
    return separator.join("\n".join(part) for part in parts) + "\n"


def _status_after_an_error(symptom: Symptom) -> str:
    if symptom.kind != "raises":
        return "2"
    # Names, numbers and addresses may change from run to run. Take the longest stretch of plain words.
    words = max(re.findall(r"[A-Za-z_ ]+", symptom.message), key=len, default="").strip()[:40]
    return f'1 if error[0].__name__ == "{symptom.exception}" and "{words}" in str(error[1]) else 2'


def _cause(message: str) -> str:
    """The line of an exception's message that says what went wrong."""
    lines = [line.strip() for line in message.splitlines() if re.search(r"\w", line)]
    if not lines:
        return ""
    # Paddle puts a heading and a traceback first, and the error last.
    if lines[0] in {"In transformed code:", "In user code:", "(External)"}:
        errors = [line for line in lines if re.match(r"\w*(Error|Exception)\b", line)]
        return (errors or lines)[-1][:_MESSAGE_SIZE]
    return lines[0][:_MESSAGE_SIZE]
