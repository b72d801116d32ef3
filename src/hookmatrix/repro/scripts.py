"""The findings of a hunt that `repro` is to run again."""

from __future__ import annotations

from pydantic import ValidationError

from hookmatrix.errors import UsageError
from hookmatrix.repro.consent import Consent
from hookmatrix.repro.targets import Target
from hookmatrix.results.codec import adapter
from hookmatrix_cell.protocol.hunt import Finding


def findings_to_replay(target: Target, *, isolated: bool, consent: Consent) -> tuple[Finding, ...]:
    """A script is code from the results file. Outside a container it reaches the user's own files."""
    cases = [case for case in target.cases if case.script]
    try:
        findings = tuple(adapter(Finding).validate_python(case.observation) for case in cases)
    except ValidationError as error:
        raise UsageError(f"the results hold a finding that no hunt wrote: {error.errors()[0]['msg']}") from None
    if findings and not isolated and not consent.given("A finding is a script. Run it outside a container?"):
        raise UsageError("a finding's script would run outside a container; read it, then add --trust")
    return findings
