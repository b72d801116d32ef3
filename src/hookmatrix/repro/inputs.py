"""The cell, the settings and the arguments of a recorded run, as far as they can be had safely."""

from __future__ import annotations

import contextlib
import dataclasses
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from hookmatrix.errors import UsageError
from hookmatrix.matrix import load_cells
from hookmatrix.matrix.cell import Cell
from hookmatrix.matrix.schema import Block
from hookmatrix.payload.installs import Install
from hookmatrix.repro.consent import Consent
from hookmatrix.results.model import CellResult, InstallRecord, with_extras
from hookmatrix.results.verdict import is_release
from hookmatrix.settings import Settings
from hookmatrix.system import resources

_PLAIN_ARGUMENTS = re.compile(r"-[vqxs]+|--(mode|shuffle|tb|maxfail)(=\w+)?|\w[\w ()]*|-[km]")


def local_cell(recorded: CellResult, device: str, settings: Settings) -> Cell:
    """The user's cell of that name, else their first of that kind, else the built-in one."""
    for matrix in (settings.matrix, resources.DEFAULT_MATRIX):
        cells = load_cells(dataclasses.replace(settings, matrix=matrix))
        alike = [cell for cell in cells if (cell.framework, cell.device) == (recorded.framework, device)]
        if alike:
            return next((cell for cell in alike if cell.id == recorded.cell_id), alike[0])
    raise UsageError(f"no matrix here has {recorded.framework} on {device}; name the run's own with --matrix")


def as_recorded(cell: Cell, recorded: CellResult, settings: Settings, consent: Consent) -> Cell:
    if recorded.suite and recorded.suite.builtin and not settings.suite:
        cell = dataclasses.replace(cell, suite=None)
    elif recorded.suite and not cell.suite:
        raise UsageError(f"that run used its own suite ({recorded.suite.path}); name your copy of it with --suite")
    then = recorded.definition
    if then is None:
        return cell
    limits = {name: getattr(then, name) for name in ("memory", "cpus", "shm", "case_timeout", "cell_timeout")}
    try:
        code: dict[str, Any] = {"env": then.env, "base_image": then.base_image, "system_packages": then.system_packages}
        Block.model_validate({"python": then.python, "version": then.version, "limits": limits} | code)
    except ValidationError as error:
        raise UsageError(f"the results hold a setting that no run wrote: {error.errors()[0]['msg']}") from None

    changes: dict[str, Any] = {
        name: value for name, value in limits.items() if value and not getattr(settings, name, None)
    }
    changes |= {"python": then.python or cell.python, "version": then.version, "modes": tuple(then.modes)}
    if then.version and not is_release(recorded.framework_version or then.version, then.version):
        # That run was on a pod's own version, or on one that it installed. It is that one which must come back.
        changes["version"] = None
    if cell.device == recorded.device:
        code["system_packages"] = tuple(then.system_packages)
        if settings.base_image:
            del code["base_image"]
        other = {name: value for name, value in code.items() if value != getattr(cell, name)}
        described = "; ".join(f"{name}: {value}" for name, value in other.items())
        if other and consent.given(f"That run's cell differs from yours ({described}). Use its values?"):
            changes |= other
    return dataclasses.replace(cell, **changes)


def installs(recorded: CellResult, source: Path, settings: Settings, consent: Consent) -> Sequence[str]:
    """The user's own --install if they gave one, else that run's. What a matrix installs comes from the user's own."""
    given = [record for record in recorded.installs if not record.from_matrix]
    return settings.install or [_install(record, source, consent) for record in given]


def _install(record: InstallRecord, source: Path, consent: Consent) -> str:
    if record.kind == "requirement":
        if consent.given(f"That run installed {record.spec}. Install it?"):
            return record.spec
        raise UsageError(f"that run installed {record.spec!r}; agree with --trust, or give --install yourself")
    name = Path(record.spec).name
    for candidate in (record.spec, f"dist/{name}", name):
        path = Path(candidate).resolve()
        # What came along with the results is no more the user's own than they are.
        foreign = not path.is_relative_to(Path.cwd().resolve()) or path.is_relative_to(source.resolve())
        spec = with_extras(str(path), record.extras)
        with contextlib.suppress(UsageError):
            if (not foreign or consent.trusted) and Install.parse(spec).hash == record.hash:
                return spec
    raise UsageError(
        f"that run installed {name!r} (hash {record.hash!r}), which is not here; give it with --install PATH"
    )


def pytest_arguments(recorded: CellResult, *, isolated: bool, consent: Consent) -> Sequence[str]:
    """Outside a container, arguments such as --basetemp and -p reach the user's own files."""
    arguments = recorded.pytest_args
    if isolated or all(map(_PLAIN_ARGUMENTS.fullmatch, arguments)):
        return arguments
    if consent.given(f"That run gave pytest {shlex.join(arguments)}. Use that outside a container?"):
        return arguments
    return ()
