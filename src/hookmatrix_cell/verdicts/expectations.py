"""Which expectation is in force for a case, and what it accepts."""

from __future__ import annotations

import dataclasses
import difflib
import itertools
import json
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet

from hookmatrix_cell.frameworks import FRAMEWORKS, inherited_modes
from hookmatrix_cell.protocol import expectation_file
from hookmatrix_cell.protocol.expectations import (
    USER_PATHS,
    Entry,
    ExpectationError,
    ExpectationFile,
    Scope,
    release_of,
)
from hookmatrix_cell.protocol.outcomes import with_one_memory_signal
from hookmatrix_cell.protocol.stack import Stack
from hookmatrix_cell.verdicts.departure import Departure, same


@dataclass(frozen=True, kw_only=True)
class Situation:
    """One case, or one feature's control, in one mode of one cell.

    `version_of` gives None for a package that is not installed.
    """

    case: str
    of_feature: bool = False
    mode: str
    device: str
    version_of: Callable[[str], str | None]
    likes: tuple[str, ...] = ()
    """The modes whose entries it inherits, the nearest first."""
    device_type: str | None = None
    """For a device of the user's, the device whose entries it inherits."""

    @classmethod
    def on(
        cls, stack: Stack, case: str, mode: str, version_of: Callable[[str], str | None], *, of_feature: bool
    ) -> Situation:
        return cls(
            case=case,
            of_feature=of_feature,
            mode=mode,
            device=stack.device,
            version_of=version_of,
            likes=inherited_modes(stack, mode),
            device_type=stack.device_type,
        )

    def with_inherited(self) -> list[Situation]:
        """This situation, and then those whose entries it inherits."""
        situations = [self]
        if self.device_type:
            situations.append(dataclasses.replace(self, device=self.device_type))
        own = tuple(situations)
        for like in self.likes:
            # A compiled mode is also a feature of that name.
            case = like if self.of_feature and self.case == self.mode else self.case
            situations += [dataclasses.replace(each, case=case, mode=like) for each in own]
        return situations

    def is_in(self, scope: Scope) -> bool:
        names = scope.features if self.of_feature else scope.cases
        return (
            self.case in names
            and (not scope.modes or self.mode in scope.modes)
            and (not scope.devices or self.device in scope.devices)
            and has_versions(scope, self.version_of)
        )


def has_versions(scope: Scope, version_of: Callable[[str], str | None]) -> bool:
    """Whether each package that the scope names is installed in a release that it allows."""
    for package, allowed in scope.versions.items():
        release = release_of(version_of(package) or "")
        if release is None or not SpecifierSet(allowed).contains(release, prereleases=True):
            return False
    return True


def read(path: Path, custom_names: Collection[str] = ()) -> ExpectationFile:
    return expectation_file.read(path, FRAMEWORKS, SpecifierSet, shown_as=_user_path(path), custom_names=custom_names)


def _user_path(path: Path) -> str | None:
    """In a cell, the file is a copy that is gone by the time that anyone reads a message about it."""
    path = path.resolve()
    for copy, original in json.loads(os.environ.get(USER_PATHS, "{}")).items():
        if path.is_relative_to(copy):
            return str(original / path.relative_to(copy))
    return None


@dataclass(frozen=True, kw_only=True)
class Catalogue:
    """The modes in which each case of a suite runs, and each feature's control."""

    cases: Mapping[str, Collection[str]]
    features: Mapping[str, Collection[str]]


def check_names(file: ExpectationFile, catalogue: Catalogue, other_modes: Collection[str] = ()) -> None:
    """Check that each entry names cases or features that exist, in modes in which they run."""
    for written in file.scopes:
        scope = dataclasses.replace(written, modes=tuple(mode for mode in written.modes if mode not in other_modes))
        for case in scope.cases:
            _check_name(scope, "case", case, catalogue.cases)
        for feature in scope.features:
            if feature not in other_modes:
                _check_name(scope, "feature", feature, catalogue.features)


def _check_name(scope: Scope, what: str, name: str, modes_of: Mapping[str, Collection[str]]) -> None:
    if name not in modes_of:
        nearest = difflib.get_close_matches(name, modes_of, n=1)
        advice = f'did you mean "{nearest[0]}"?' if nearest else "take it out of the file"
        raise ExpectationError(f'{scope.origin}: the suite has no {what} "{name}"; {advice}')
    for mode in scope.modes:
        if mode not in modes_of[name]:
            choices = ", ".join(modes_of[name])
            raise ExpectationError(f'{scope.origin}: "{name}" does not run in mode "{mode}"; choose among {choices}')


def find(layers: Sequence[ExpectationFile], situation: Situation) -> Entry | None:
    """The entry in force. The last file that speaks of the situation decides, by an entry or by a cancellation."""
    for layer, each in itertools.product(reversed(layers), situation.with_inherited()):
        entries = [entry for entry in layer.entries_by_name.get(each.case, ()) if each.is_in(entry.scope)]
        if len(entries) > 1:
            raise ExpectationError(
                f"{entries[0].scope.origin} and {entries[1].scope.origin} both cover {each.case} in "
                f"{each.mode} mode; narrow the modes, devices or versions of one of them"
            )
        if entries:
            return entries[0]
        if any(each.is_in(scope) for scope in layer.cancels):
            return None
    return None


def find_all(layers: Sequence[ExpectationFile], situation: Situation) -> list[Entry]:
    """For a feature that may have many entries. Those of the last file come first, and a cancellation ends the list."""
    entries = []
    for layer, each in itertools.product(reversed(layers), situation.with_inherited()):
        entries += [entry for entry in layer.entries_by_name.get(each.case, ()) if each.is_in(entry.scope)]
        if any(each.is_in(scope) for scope in layer.cancels):
            break
    return entries


def cause_record(layers: Sequence[ExpectationFile], name: str) -> dict[str, Any]:
    """What results keep of a cause. If several files describe it, the last to give a field decides that field."""
    record: dict[str, Any] = {}
    for cause in [layer.causes[name] for layer in layers if name in layer.causes]:
        for key in ("summary", "intended", "link", "library", "workaround", "script"):
            if getattr(cause, key) is not None:
                record[key] = getattr(cause, key)
        if cause.review is not None:  # a review never keeps the evidence of another
            record |= {"review": cause.review, "evidence": cause.evidence}

    versions: list[Mapping[str, str]] = []
    for layer in layers:
        for entry in layer.entries:
            if entry.cause == name and entry.scope.versions not in versions:
                versions.append(entry.scope.versions)
    # An entry that holds in every release covers the ranges of the others.
    record["versions"] = versions if all(versions) else []
    return record


def mismatch(entry: Entry, seen: Departure) -> str | None:
    """How a departure is not the recorded one, or None if it is."""
    for name in ("kind", "missing", "signal", "exception", "after"):
        recorded, given = getattr(entry, name), getattr(seen, name)
        if name == "signal" and with_one_memory_signal(recorded or "") == with_one_memory_signal(given or ""):
            continue
        if recorded != given:
            return f"it records {name} = {recorded!r}, and this run gave {given!r}"
    for name in ("message", "warning"):
        pattern = getattr(entry, name)
        if pattern is not None and not re.search(pattern, getattr(seen, name) or ""):
            return f"its {name} pattern {pattern!r} does not match"
    if not same(dict(entry.observed), dict(seen.observed)):
        return f"it records observed = {dict(entry.observed)}, and this run gave {dict(seen.observed)}"
    return None
