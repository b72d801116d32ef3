"""What a comparison with eager mode says of each hook, and the table of hooks by modes."""

from __future__ import annotations

import enum
from collections.abc import Mapping


class HookState(str, enum.Enum):
    SAME = "same"
    LOST = "lost"
    """The results are those of an eager run without the hook."""
    RECORDS_NOTHING = "records nothing"
    """The values are right, but the hook's Python side effects are gone."""
    DIFFERS = "differs"
    DIFFERS_TOGETHER = "differs with others"
    """Parts of a group of hooks are right by themselves, but the whole group is not."""
    RAISES = "raises"
    NEVER_FIRES = "never fires"
    """Not even in eager mode."""
    NOT_JUDGED = "not judged"


def hook_table(by_mode: Mapping[str, Mapping[str, str]]) -> list[list[str]]:
    """From each mode's `Verdict.hooks`: a header, and then a row for each hook."""
    names = dict.fromkeys(name for states in by_mode.values() for name in states)
    rows = [[name, *(states.get(name, HookState.NOT_JUDGED.value) for states in by_mode.values())] for name in names]
    return [["hook", *by_mode], *rows]
