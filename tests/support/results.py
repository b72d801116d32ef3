"""Results made up for the tests of what reads them."""

from hookmatrix.reports.folder import write_cell
from hookmatrix.results.model import CaseResult, CellResult, status_of
from hookmatrix_cell.protocol.outcomes import Outcome


def case(name, outcome="pass", mode="eager", **fields):
    return CaseResult(id=name, mode=mode, outcome=Outcome(outcome), **fields)


def cell(name="torch_cpu", *cases, **fields):
    framework, _, device = name.partition("-")[0].partition("_")
    status, reason = status_of(cases)
    defaults = {"framework": framework, "device": device, "status": status, "reason": reason}
    return CellResult(id=name, cases=list(cases), **defaults | fields)


def store(folder, *cells):
    for each in cells:
        write_cell(folder, each, "", {})
    return folder
