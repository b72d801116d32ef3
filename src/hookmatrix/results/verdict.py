"""Hold what ran against what was asked. A cell is green only if it gets through `compare`.

Every result passes through here, whether it comes from a run or from a file.
"""

from __future__ import annotations

import collections
import dataclasses
import re
from collections.abc import Iterator

from packaging.version import InvalidVersion, Version

from hookmatrix.matrix.selection import Chosen, strongest
from hookmatrix.results.model import CellResult, Status, status_of
from hookmatrix.results.request import Request, asked_terms, differences
from hookmatrix_cell.protocol.outcomes import DESELECTED, NO_SECOND_CARD, Outcome

NO_RESULT = "planned, but no result came"
_EVIDENCE = ("definition", "harness", "suite", "python", "packages", "computed_on", "collected_hash", "collected_total")
_NAME_SUFFIX = re.compile(r"(?:-(?P<version>(?!py).+?))?(?:-py(?P<python>[\d.]+))?")


def compare(request: Request, result: CellResult | None) -> CellResult:
    """The result, with the status that it has as an answer to the request."""
    if result is None:
        return _missing(request, NO_RESULT)
    if request.framework and not result.framework and result.cases:
        return _missing(request, "only a JUnit file came, which does not say what ran; keep its results.json too")

    result = dataclasses.replace(result, experimental=request.experimental, chosen=_chosen(request, result))
    if result.status is Status.NOT_RUN or not result.framework:
        return _by_cases(result)

    named = {name: value for name in ("framework", "device") if (value := getattr(request, name))}
    changed = list(differences({**named, **request.terms}, _recorded_terms(result)))
    if changed:
        return as_stale(result, f"it is not what is asked now (asked -> recorded: {'; '.join(changed)})")

    if result.status in (Status.PASSED, Status.FAILED):
        problems = list(_wrong_thing_ran(result))
        if problems:
            return dataclasses.replace(result, status=Status.ERROR, reason="\n".join(problems), notes=[])
    return _by_cases(result)


def as_stale(result: CellResult, cause: str) -> CellResult:
    reason = f"this result ({result.status.value}) is stale: {cause}; run {result.id} again"
    return dataclasses.replace(result, stale=True, status=Status.MISSING, reason=reason)


def _recorded_terms(result: CellResult) -> dict[str, str]:
    # A cell that never got to an engine is red already, and for a better reason.
    where = {"engine": result.engine, "platform": result.platform}
    return asked_terms(result) | {name: value for name, value in where.items() if value}


def _missing(request: Request, reason: str) -> CellResult:
    return CellResult(
        id=request.id,
        framework=request.framework,
        device=request.device,
        chosen=request.chosen,
        experimental=request.experimental,
        status=Status.MISSING,
        reason=reason,
    )


def _chosen(request: Request, result: CellResult) -> Chosen:
    # A workflow's job always selects its cell by name, so only the plan knows whether an experimental one was named.
    if request.experimental:
        return request.chosen
    return strongest(request.chosen, result.chosen)


def _by_cases(result: CellResult) -> CellResult:
    """A result's word for `passed` is not enough: its cases must bear it out."""
    lost = _lost_cases(result)
    result = dataclasses.replace(result, notes=list(_notes(result)), partial=result.partial or result.quick)
    if result.status is Status.FAILED and lost:
        return dataclasses.replace(result, partial=True)
    if result.status is not Status.PASSED:
        return result
    if result.stale:
        return as_stale(result, "an earlier merge found it so")
    status, reason = status_of(result.cases)
    if lost:
        status, reason = Status.ERROR, lost
    return dataclasses.replace(result, status=status, reason=reason or result.reason)


def _lost_cases(result: CellResult) -> str | None:
    if result.collected:
        lost = collections.Counter(result.collected) - collections.Counter(case.label for case in result.cases)
        if lost:
            return f"{lost.total()} collected cases have no outcome, such as {min(lost)}"
    if result.collected_total is None:
        return None
    index, count = map(int, (result.shard or "1/1").split("/"))
    share = len(range(index - 1, result.collected_total, count))
    if len(result.collected) != share:
        return f"the suite has {share} cases for this cell, but the result lists {len(result.collected)}"
    return None


def _wrong_thing_ran(result: CellResult) -> Iterator[str]:
    if result.definition and not result.framework_version:
        yield "the preflight did not run, so nothing shows that the framework or the device was used"
    # Another program may write a result that has only cases. One that says what was asked must also show what ran.
    says_what_was_asked = result.definition or result.harness
    lacking = [name for name in _EVIDENCE if not getattr(result, name)]
    if says_what_was_asked and lacking and result.status is Status.PASSED:
        yield f"the result does not record {', '.join(lacking)}, so nothing shows what ran; run the cell again"
    device_type = (result.definition and result.definition.device_type) or result.device
    if result.computed_on not in (None, device_type) and result.status is Status.PASSED:
        yield f"the framework computed on {result.computed_on}, not on {device_type}"
    if any(install.kind != "list" for install in result.installs) and not result.installed:
        yield "nothing that --install names was in the interpreter that ran the tests; check its markers and `source`"
    if result.status is Status.PASSED:
        yield from _switches_without_effect(result)
    for other in _other_versions(result):
        if not other.allowed:
            remedy = "give the cell an image or interpreter that holds it, or run the cell of that version"
            yield f"{result.id} asks for {other.what} {other.asked}, but ran on {other.ran}; {remedy}"


def _switches_without_effect(result: CellResult) -> Iterator[str]:
    if result.watch and result.hooks_watched is None:
        yield "--watch was asked, but the tests were not watched; see the log"
    # Shards are judged when they are joined, and `repro` chooses its own cases.
    if result.shard or result.only:
        return
    if result.watch and result.hooks_watched == 0:
        yield "--watch saw no hook, so it shows nothing; run tests that register one, or leave --watch out"
    if result.suite and result.suite.libraries:
        outcomes = [case.outcome for case in result.cases if case.is_in_library_folder]
        if not any(outcome.executed for outcome in outcomes):
            yield "--libraries was asked, but no library's case executed; select one, or leave --libraries out"


def _notes(result: CellResult) -> Iterator[str]:
    """What every report must say beside the status."""
    if result.quick and result.cases:
        yield "ran only the quick cases, so this result is partial"
    if result.libraries and result.suite and not result.suite.libraries:
        yield f"ran no library: hookmatrix has no library cases for {result.framework}"
    for other in _other_versions(result):
        if other.allowed:
            yield f"ran on {other.what} {other.ran}, not on the matrix's {other.asked}"
    if result.definition and result.cards_leased and result.cards_leased < result.definition.card_count:
        yield f"ran on {result.cards_leased} of the {result.definition.card_count} cards that the matrix asks for"
    if result.device != "cpu" and result.definition and result.definition.device_type == "cpu":
        yield f"computed on the CPU, which is the device_type of {result.device}"
    deselected = [case for case in result.cases if case.outcome is Outcome.SKIPPED and case.reason == DESELECTED]
    if deselected:
        yield f"did not run {len(deselected)} of its cases, which the matrix deselects"
    on_two_ranks = [case for case in result.cases if case.outcome is Outcome.SKIPPED and case.reason == NO_SECOND_CARD]
    if on_two_ranks:
        yield f"did not run {len(on_two_ranks)} of its cases, which need a second card"
    retried = [case for case in result.cases if case.retries]
    if retried:
        others = f" and {len(retried) - 1} more" if len(retried) > 1 else ""
        yield f"needed a retry: {retried[0].label[:200]}{others}"


@dataclasses.dataclass(frozen=True, kw_only=True)
class _OtherVersion:
    what: str
    asked: str
    ran: str
    allowed: bool


def _other_versions(result: CellResult) -> Iterator[_OtherVersion]:
    """A version in the cell's name must hold. One from the matrix alone gives way to a pod or a ready-made image."""
    suffix = _NAME_SUFFIX.fullmatch(result.cell_id.removeprefix(f"{result.framework}_{result.device}"))
    named = suffix.groupdict() if suffix else {}
    definition = result.definition
    built_by_us = _built_by_us(result)

    version = named.get("version") or (definition and definition.version)
    if version and result.framework_version and not is_release(result.framework_version, version):
        allowed = _framework_was_named(result) or not (named.get("version") or built_by_us)
        yield _OtherVersion(what=result.framework, asked=version, ran=result.framework_version, allowed=allowed)

    python = named.get("python") or (definition and definition.python)
    if python and result.python and not is_release(result.python, python):
        allowed = not (named.get("python") or built_by_us)
        yield _OtherVersion(what="Python", asked=python, ran=result.python, allowed=allowed)


def _built_by_us(result: CellResult) -> bool:
    if result.definition is None or result.engine == "host":
        return False
    return result.engine == "venv" or not result.definition.ready_made


def _framework_was_named(result: CellResult) -> bool:
    installed = result.installed or {}
    return any(result.framework in modules for modules in installed.values())


def is_release(ran: str, asked: str) -> bool:
    """Whether a build is the release that was asked for: 2.10.1+cpu is 2.10.1 and also 2.10, but 2.10.1rc1 is not."""
    try:
        build, release = Version(ran), Version(asked)
    except InvalidVersion:
        return ran == asked
    length = len(release.release)
    numbers = (*build.release, *[0] * length)[:length]
    same_stage = (build.pre, build.dev) == (release.pre, release.dev)
    return numbers == release.release and same_stage and release.local in (None, build.local)
