"""What can become of a case."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any


class Outcome(str, enum.Enum):
    PASS = "pass"
    DIFFERS = "differs"
    UNSUPPORTED = "unsupported"
    SKIPPED = "skipped"
    FAIL = "fail"
    FIXED = "fixed"
    CRASH = "crash"
    TIMEOUT = "timeout"
    ERROR = "error"

    @property
    def unexpected(self) -> bool:
        """Whether this outcome fails the run."""
        return self not in {Outcome.PASS, Outcome.DIFFERS, Outcome.UNSUPPORTED, Outcome.SKIPPED}

    @property
    def executed(self) -> bool:
        """Whether the case got as far as exercising something."""
        return self not in {Outcome.UNSUPPORTED, Outcome.SKIPPED}


class Kind(str, enum.Enum):
    """How a departure from a case shows itself."""

    SILENT = "silent"
    WARNS = "warns"
    RAISES = "raises"
    CRASHES = "crashes"


UNSUPPORTED = "unsupported"
"""The kind of an expectation that records a missing API."""

DESELECTED = "not run: the matrix deselects it"
NO_SECOND_CARD = "not run: two ranks need two cards; to wait for a second, set card_count: 2 in the matrix"
"""The reason of such a case, which is `skipped`."""

REPEATED = {True: "A second run had the same outcome.", False: "It did not repeat in a second run.", None: ""}
"""How reports word `Verdict.repeated`."""


def with_one_memory_signal(text: str) -> str:
    """For comparing deaths. One bad pointer gives SIGSEGV or SIGBUS, by the system and by what it happens to hold."""
    return text.replace("SIGBUS", "SIGSEGV")


@dataclass(frozen=True, kw_only=True)
class Identity:
    """Which case a pytest item is. The hook plugin sets it as `item.hookmatrix_identity` during collection."""

    id: str
    mode: str | None = None
    topic: str | None = None
    summary: str | None = None


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """The judgement of one case. The hook plugin sets it as `report.hookmatrix_verdict`.

    `expected` and `observed` hold JSON data. `kind` is how the case departed, whether or not that was expected.
    `observation` holds the fields that an expectation would need in order to record that departure.
    `failed_control` names the feature that does not work even without a hook, if that is the cause of the outcome.
    The values and the observation are then those of the feature's control.
    `repeated` says whether a second run had the same unexpected outcome. It is None if there was no second run.
    `cause` is the name of the cause that the matching entry gives, and `cause_record` is what results keep of it.
    `case_script` is a red case as a script that needs only the framework, if it can be written so.
    `hooks` has the state of each hook by its name, if the case compared a model with eager mode.
    """

    outcome: Outcome
    kind: Kind | None = None
    reason: str | None = None
    link: str | None = None
    intended: bool | None = None
    expected: Any = None
    observed: Any = None
    observation: dict[str, Any] | None = None
    failed_control: str | None = None
    repeated: bool | None = None
    cause: str | None = None
    cause_record: dict[str, Any] | None = None
    traceback: str | None = None
    calls: list[str] | None = None
    case_script: str | None = None
    hooks: dict[str, str] | None = None
