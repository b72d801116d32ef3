"""Which pytest items are cases, and which cases and expectations a suite holds."""

from __future__ import annotations

import importlib
import inspect
import itertools
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import ModuleType

import pytest

from hookmatrix_cell.features import Feature
from hookmatrix_cell.frameworks import FRAMEWORKS
from hookmatrix_cell.plugin import options
from hookmatrix_cell.protocol.expectations import WITHOUT_HOOKS
from hookmatrix_cell.protocol.job import ONLY_FILES
from hookmatrix_cell.protocol.modes import EAGER, Family
from hookmatrix_cell.protocol.outcomes import Identity
from hookmatrix_cell.protocol.spec import Spec
from hookmatrix_cell.verdicts.expectations import Catalogue

FIXTURE = "fw"
COLLECTED = pytest.StashKey[dict[Path, list[pytest.Item]]]()
"""The items that pytest has collected from each file, before any plugin deselected some."""


def modes_of(definition: pytest.Item, spec: Spec) -> list[str]:
    """Every case runs in eager mode, and in the families of modes that its `also_in` mark names."""
    families = {
        "compiled": spec.modes_in(Family.COMPILED),
        "saved": [mode.name for mode in spec.modes if mode.family is Family.SAVED and not mode.is_slow],
        "slow": [mode.name for mode in spec.modes if mode.is_slow],
        "quick": [mode.name for mode in spec.modes if mode.is_quick],
        "python": [mode.name for mode in spec.modes if mode.keeps_side_effects],
    }
    mark = definition.get_closest_marker("also_in")
    wanted = mark.args if mark else ()
    for family in wanted:
        if family not in families:
            choices = ", ".join(families)
            raise pytest.UsageError(f'{definition.nodeid}: also_in("{family}") is unknown; choose among {choices}')
    others = {mode for family in wanted for mode in families[family]}
    return [mode for mode in spec.mode_names if mode == EAGER or mode in others]


def exists_on(item: pytest.Item, framework: str) -> bool:
    """Whether the item's marks leave it in the suite of this framework."""
    only_on = [mark.args for mark in item.iter_markers("only_on")]
    not_on = [mark.args for mark in item.iter_markers("not_on")]
    for named in itertools.chain(*only_on, *not_on):
        if named not in FRAMEWORKS and named not in options.custom_names(item.config):
            raise pytest.UsageError(f'{item.nodeid}: unknown framework "{named}"; choose among {", ".join(FRAMEWORKS)}')
    if any(framework not in names for names in only_on) or any(framework in names for names in not_on):
        return False
    name = _mode_of(item)
    if name is None:
        return True
    spec = options.spec_of(item.config)
    mode = spec.mode(name)
    if not all(spec.has(needed, mode) for mark in item.iter_markers("requires") for needed in mark.args):
        return False
    if any(set(spec.lineage(name)) & set(mark.args) for mark in item.iter_markers("not_in")):
        return False
    return name == EAGER or not item.get_closest_marker("eager_only")


def is_left_out(path: Path, config: pytest.Config) -> bool:
    """Whether this process was told which files to collect, and this is another."""
    if ONLY_FILES not in os.environ or not path.is_file():
        return False
    return path not in [config.rootpath / name for name in json.loads(os.environ[ONLY_FILES])]


def runs_on_ranks(item: pytest.Item) -> bool:
    return item.get_closest_marker("on_two_ranks") is not None


def mode_features(spec: Spec, mode: str) -> list[Feature]:
    return _controls().of_mode(spec.mode(mode))  # type: ignore[no-any-return]


def hook_operations() -> Sequence[Feature]:
    return _controls().HOOK_OPERATIONS  # type: ignore[no-any-return]


def declared_features(item: pytest.Item, spec: Spec, mode: str) -> list[Feature]:
    """What a case is known to lean on before it runs, the most basic first."""
    features = mode_features(spec, mode)
    if runs_on_ranks(item):
        features.append(_controls().ranks)
    return features + _marked_features(item)


def feature_named(name: str, item: pytest.Item) -> Feature:
    """One of the features of a case, or of `fw`."""
    declared = declared_features(item, options.spec_of(item.config), _mode_of(item) or EAGER)
    features: dict[str, Feature] = _controls().BY_NAME | {feature.name: feature for feature in declared}
    return features[name]


def _marked_features(item: pytest.Item) -> list[Feature]:
    features = [feature for mark in item.iter_markers("needs_features") for feature in mark.args]
    for feature in features:
        if not isinstance(feature, Feature):
            raise pytest.UsageError(f"{item.nodeid}: needs({feature!r}) is no feature; give a function with @control")
    return features


def _controls() -> ModuleType:
    """The controls need NumPy, which a suite that does not use `fw` may lack."""
    return importlib.import_module("hookmatrix_cell.controls")


class ModeName(str):
    """The parameter that marks an item as one of ours, whatever other fixtures are called."""

    __slots__ = ()


def _mode_of(item: pytest.Item) -> str | None:
    callspec = getattr(item, "callspec", None)
    if callspec is None or not isinstance(callspec.params.get(FIXTURE), ModeName):
        return None
    return str.__str__(callspec.params[FIXTURE])


def identify(item: pytest.Item) -> Identity | None:
    mode = _mode_of(item)
    if mode is None or not isinstance(item, pytest.Function):
        return None
    parameters = item.callspec.id.removesuffix(mode).removesuffix("-")
    return Identity(
        id=item.originalname.removeprefix("test_") + (f"[{parameters}]" if parameters else ""),
        mode=mode,
        topic=item.path.stem.removeprefix("test_"),
        summary=" ".join((inspect.getdoc(item.obj) or "").partition("\n\n")[0].split()) or None,
    )


def catalogue(cases: Sequence[pytest.Item], spec: Spec) -> Catalogue:
    """Every case and feature in the folders of these cases, whether or not it was asked for."""
    features: dict[str, Feature] = dict(_controls().BY_NAME)
    modes: dict[str, list[str]] = {}
    homes: dict[str, str] = {}
    for item in _whole_suite(cases):
        identity = identify(item)
        if identity and identity.mode:
            home = f"{item.path}::{item.nodeid.partition('::')[2].partition('[')[0]}"
            if homes.setdefault(identity.id, home) != home:
                raise pytest.UsageError(f'{homes[identity.id]} and {home} share the id "{identity.id}"; rename one')
            modes.setdefault(identity.id, []).append(identity.mode)
            for feature in _marked_features(item):
                if features.setdefault(feature.name, feature) != feature:
                    raise pytest.UsageError(f'{home}: two features share the name "{feature.name}"; rename one')

    control_modes = {name: spec.mode_names if feature.in_each_mode else (EAGER,) for name, feature in features.items()}
    control_modes |= {mode: (mode,) for mode in spec.modes_in(Family.COMPILED)}
    control_modes[WITHOUT_HOOKS] = spec.mode_names
    return Catalogue(cases=modes, features=control_modes | {"saving": spec.modes_in(Family.SAVED)})


def own_expectations(cases: Sequence[pytest.Item], framework: str) -> list[Path]:
    """The files `expectations/<framework>.toml` in the folders of these cases."""
    paths = sorted(folder / "expectations" / f"{framework}.toml" for folder in _folders(cases))
    return [path for path in paths if path.exists()]


def _folders(cases: Sequence[pytest.Item]) -> dict[Path, pytest.Collector]:
    """Where these cases lie, and each folder of cases above that, with its collector.

    A whole run reads the expectations of the folders above too, and a part of it must give the same outcomes.
    """
    modules = {case.path.parent: module for case in cases if (module := case.getparent(pytest.Module))}
    folders = {}
    for folder, module in modules.items():
        collectors = [node for node in module.listchain()[:-1] if isinstance(node, pytest.Collector)]
        for node in collectors:
            if node.path.is_relative_to(node.config.rootpath) and any(map(_may_hold_cases, _test_files(node.path))):
                folders[node.path] = node
        folders[folder] = collectors[-1]
    return folders


def _test_files(folder: Path) -> Iterator[Path]:
    return folder.glob("test_*.py")


def _may_hold_cases(path: Path) -> bool:
    return FIXTURE in path.read_text(encoding="utf-8", errors="replace")


def _whole_suite(cases: Sequence[pytest.Item]) -> Iterator[pytest.Item]:
    files = {case.path for case in cases}
    for folder, collector in _folders(cases).items():
        for path in sorted({*_test_files(folder), *(path for path in files if path.parent == folder)}):
            if path in files and _collects_whole_files(collector.config):
                yield from collector.config.stash[COLLECTED][path]
            elif path in files or _may_hold_cases(path):
                yield from _items([pytest.Module.from_parent(collector, path=path)])


def _collects_whole_files(config: pytest.Config) -> bool:
    """A node id and --last-failed make pytest collect only a part of a file."""
    return not config.getoption("lf", False) and not any("::" in argument for argument in config.args)


def _items(nodes: Iterable[pytest.Item | pytest.Collector]) -> Iterator[pytest.Item]:
    for node in nodes:
        if isinstance(node, pytest.Item):
            yield node
            continue
        try:
            yield from _items(node.collect())
        except pytest.skip.Exception:
            continue
        except pytest.Collector.CollectError as error:
            raise pytest.UsageError(f"{node.path} cannot be collected, so its cases are unknown:\n{error}") from error
