"""What a user asked of a cell, and what a result records of what was asked and of what ran."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from hookmatrix.matrix.selection import Chosen
from hookmatrix.results.model import CellResult, Definition, with_extras
from hookmatrix.system.files import short_hash

Terms = Mapping[str, str]
"""Things that can change a result, by name. Plans store these names, so they never change."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """An empty framework or device, and a term that is not listed, are left open: any value will do."""

    id: str
    framework: str = ""
    device: str = ""
    chosen: Chosen = Chosen.DEFAULT
    experimental: bool = False
    terms: Terms = field(default_factory=dict)
    suite_was_given: bool = False
    """Whether --suite chose the suite, so that the matrix's does not apply."""

    @classmethod
    def of(cls, result: CellResult) -> Request:
        """What the result says was asked."""
        return cls(
            id=result.id,
            framework=result.framework,
            device=result.device,
            chosen=result.chosen,
            experimental=result.experimental,
            terms=asked_terms(result),
        )


def asked_terms(result: CellResult) -> dict[str, str]:
    definition = result.definition or Definition(hash="")
    suite = result.suite
    terms = {
        "framework": result.framework,
        "device": result.device,
        "version": definition.version,
        "python": definition.python,
        "chip": definition.chip,
        "base_image": definition.base_image,
        "variables": shlex.join(f"{name}={value}" for name, value in sorted(definition.env.items())),
        "modes": " ".join(definition.modes),
        "card_count": definition.card_count,
        "memory": definition.memory,
        "cpus": definition.cpus,
        "shm": definition.shm,
        "case_timeout": definition.case_timeout and f"{definition.case_timeout:g}",
        "cell_timeout": definition.cell_timeout and f"{definition.cell_timeout:g}",
        "matrix_entry": definition.hash,
        "matrix_installs": definition.installs,
        "suite": suite and suite.hash,
        "expectations": suite and suite.expectations,
        "extra_cases": suite and suite.extra_cases,
        "quick": result.quick and "yes",
        "libraries": result.libraries and ((suite and suite.libraries) or "yes"),
        "watch": result.watch and "yes",
        "harness": result.harness,
        "installs": " ".join(with_extras(install.hash or install.spec, install.extras) for install in result.installs),
        "seed": str(result.seed),
        "pytest_arguments": shlex.join(result.pytest_args),
        "selected_cases": result.only and short_hash(result.only),
    }
    # A hunt reads the hook suite's expectations and runs none of its cases, so it must never pass for that suite.
    if result.hunt_minutes is not None:
        terms["suite"] = f"a hunt of {result.hunt_minutes:g} minutes, steered by {terms['suite']}"
    return _as_text(terms)


def environment_terms(result: CellResult) -> dict[str, str]:
    """What the cell ran on, apart from its packages."""
    # Each machine's build of one recipe has an id of its own. A ready-made image is known only by its id.
    ready_made = result.definition and result.definition.ready_made and result.image_id
    terms = {
        "framework_version": result.framework_version,
        "python_version": result.python,
        "platform": result.platform,
        "engine": result.engine,
        "image": ready_made or result.image,
        "card_model": result.device_name,
        "driver": result.driver,
        "settings": ", ".join(f"{name} = {value}" for name, value in sorted(result.settings.items())),
    }
    return _as_text(terms)


def differences(old: Terms, new: Terms) -> Iterator[str]:
    """A line for each term that both have, and with different values."""
    for name, value in old.items():
        if new.get(name, value) != value:
            yield f"{name.replace('_', ' ')}: {value} -> {new[name]}"


def _as_text(terms: Mapping[str, object]) -> dict[str, str]:
    return {name: str(value or "none") for name, value in terms.items()}
