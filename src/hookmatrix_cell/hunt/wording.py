"""A hunt's searches and findings, as the cases that reports show."""

from __future__ import annotations

import dataclasses

from hookmatrix_cell.protocol.hunt import Finding, HuntReport, LeftOut, Standing
from hookmatrix_cell.protocol.outcomes import Identity, Kind, Outcome, Verdict

_ENOUGH_TO_DOUBT_A_TRIGGER = 10
_OUTCOMES = {
    "wrong": (Outcome.FAIL, None),
    "raises": (Outcome.FAIL, Kind.RAISES),
    "crashes": (Outcome.CRASH, Kind.CRASHES),
    "hangs": (Outcome.TIMEOUT, None),
}
_TOPICS = {
    Standing.NEW: "findings",
    Standing.KNOWN: "findings with a known cause",
    Standing.NEEDS_NO_HOOK: "failures that need no hook",
    Standing.NOT_REPLAYED: "failures that did not replay",
}


def identity_of(finding: Finding) -> Identity:
    return Identity(id=finding.name, mode=finding.mode, topic=_TOPICS[finding.standing])


def verdict_of_finding(finding: Finding) -> Verdict:
    observation = dataclasses.asdict(finding)
    difference = f"expected {finding.expected}; got {finding.observed}"
    outcome, kind = _OUTCOMES[finding.symptom]
    if finding.standing is Standing.KNOWN:
        reason = f"{finding.reason} Here: {difference}"
        return Verdict(
            outcome=Outcome.DIFFERS,
            kind=kind or Kind.SILENT,
            reason=reason,
            cause=finding.cause,
            observation=observation,
        )
    if finding.standing is Standing.NEEDS_NO_HOOK:
        reason = f"it fails without any hook: {difference}"
        return Verdict(outcome=Outcome.SKIPPED, reason=reason, observation=observation)
    if finding.note:
        difference += f"\n{finding.note}"
    return Verdict(outcome=outcome, kind=kind, reason=difference, observation=observation)


def verdict_of_search(report: HuntReport) -> Verdict:
    observation = dataclasses.asdict(report)
    # Each finding is a case of its own, with its script.
    observation["findings"] = {finding.name: finding.count for finding in report.findings}
    outcome = Outcome.PASS
    if _findings(report):
        outcome = Outcome.FAIL
    elif report.ran == _hook_free_failures(report):  # no program said anything of hooks
        outcome = Outcome.ERROR
    return Verdict(outcome=outcome, reason=account(report), observation=observation)


def tally(report: HuntReport) -> str:
    left_out = sum(each.programs for each in report.left_out)
    findings = len(_findings(report))
    text = f"{report.ran:,} programs ran, {left_out:,} left out as known, {findings} finding{'s' * (findings != 1)}"
    known = _with_standing(report, Standing.KNOWN)
    if known:
        text += f", {len(known)} with a known cause"
    hook_free = _with_standing(report, Standing.NEEDS_NO_HOOK)
    if hook_free:
        text += f", {_hook_free_failures(report):,} failed without any hook (the first: {hook_free[0].observed})"
    return text


def account(report: HuntReport) -> str:
    """What became of every drawn program."""
    lines = [
        tally(report),
        f"Of {report.drawn:,} drawn with seed {report.seed}, {report.no_opinion:,} had no one right answer, "
        f"and {report.not_compiled:,} ran without a compiled graph.",
    ]
    for finding in report.findings:
        lines.append(f"{finding.count:,} failed like {finding.name} ({finding.cause or finding.standing.value}).")
    lines += map(_left_out, report.left_out)
    return "\n".join(lines)


def _findings(report: HuntReport) -> list[Finding]:
    return [finding for finding in report.findings if finding.fails_the_run]


def _with_standing(report: HuntReport, standing: Standing) -> list[Finding]:
    return [finding for finding in report.findings if finding.standing is standing]


def _hook_free_failures(report: HuntReport) -> int:
    return sum(finding.count for finding in _with_standing(report, Standing.NEEDS_NO_HOOK))


def _left_out(entry: LeftOut) -> str:
    line = f'{entry.programs:,} left out by "{entry.trigger}" of {entry.case}'
    if entry.tried:
        line += f"; {entry.right} of {entry.tried} run all the same were right"
    if entry.right == entry.tried >= _ENOUGH_TO_DOUBT_A_TRIGGER:
        line += ", so the difference may be mended or the trigger too wide"
    return f"{line}."
