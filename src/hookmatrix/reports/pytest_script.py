"""A script that runs one case of the hook suite through pytest, for a failure that has no better one."""

from __future__ import annotations

from hookmatrix.results.model import CaseResult, CellResult
from hookmatrix.system.files import source_files
from hookmatrix.system.resources import HOOK_SUITE
from hookmatrix_cell.frameworks import FRAMEWORKS

_SCRIPT = """\
import sys

import pytest

from hookmatrix.system.resources import HOOK_SUITE

case = {nodeid!r}
options = {options!r}
sys.exit(pytest.main([f"{{HOOK_SUITE}}/{{case}}", "-p", "no:cacheprovider", *options, *sys.argv[1:]]))
"""


def pytest_script(cell: CellResult, case: CaseResult) -> str | None:
    """None if hookmatrix alone does not have the case, the framework or the mode."""
    spec = FRAMEWORKS.get(cell.framework)
    if spec is None or case.mode not in spec.mode_names or not (cell.suite and cell.suite.builtin):
        return None
    if (case.nodeid or "").partition("::")[0] not in source_files(HOOK_SUITE):
        return None
    options = [f"--framework={cell.framework}", f"--device={cell.device}", f"--mode={case.mode}"]
    if cell.definition and cell.definition.device_type:
        options.append(f"--device-type={cell.definition.device_type}")
    return _SCRIPT.format(nodeid=case.nodeid, options=options)
