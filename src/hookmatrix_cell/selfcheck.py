"""For the author of an adapter: `python -m hookmatrix_cell.selfcheck MODULE:CLASS`.

It uses each method with no hook, in each mode, and then registers one hook of each usual kind.
It exits with 1 if the adapter gives a wrong result or raises. An API that the framework lacks is no fault.
"""

from __future__ import annotations

import argparse
import dataclasses
import sys
from collections.abc import Iterator

from hookmatrix_cell import controls, sites
from hookmatrix_cell.features import Feature
from hookmatrix_cell.frameworks import loading
from hookmatrix_cell.frameworks.base.adapter import Adapter
from hookmatrix_cell.harness import Harness
from hookmatrix_cell.inputs import X
from hookmatrix_cell.plugin import execution
from hookmatrix_cell.protocol.modes import EAGER
from hookmatrix_cell.protocol.outcomes import Outcome
from hookmatrix_cell.protocol.stack import Stack
from hookmatrix_cell.verdicts import judging

_ESSENTIAL = ("models", "gradients")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m hookmatrix_cell.selfcheck", description=__doc__)
    parser.add_argument("adapter", metavar="MODULE:CLASS")
    parser.add_argument("--framework", default="other", help="its name, if the adapter is for a built-in one")
    parser.add_argument("--device", default="cpu", help="as the framework calls it (default: cpu)")
    parser.add_argument("--setup", action="append", default=[], metavar="MODULE[:FUNCTION]")
    options = parser.parse_args()
    stack = Stack(
        framework=options.framework, device=options.device, setup=tuple(options.setup), adapter=options.adapter
    )
    try:
        adapter = loading.load(stack)
    except loading.LoadError as error:
        parser.exit(2, f"{error}\n{error.__cause__ or ''}\n")

    probe = adapter.probe()
    print(f"{probe.location}, version {probe.version}, computed on {probe.device}")
    if probe.device != stack.device:
        print(f"WRONG    device_of must give {stack.device!r} for a tensor on that device")
        return 1
    faults = sum(not _try(adapter, feature, mode) for feature, mode in _checks(adapter))
    print(f"{faults} wrong. If the framework itself is at fault, record that as an expectation.")
    return int(faults > 0)


def _checks(adapter: Adapter) -> Iterator[tuple[Feature, str]]:
    for feature in controls.BY_NAME.values():
        # The operations on tensors are the framework's own, and go through no method of the adapter.
        if not feature.on_ranks and feature not in (controls.saving, *controls.HOOK_OPERATIONS):
            yield feature, EAGER
    for mode in adapter.spec.mode_names:
        for feature in controls.of_mode(adapter.spec.mode(mode)):
            yield dataclasses.replace(feature, name="compile"), mode
    for site in (sites.FORWARD_PRE, sites.FORWARD, sites.BACKWARD_PRE, sites.BACKWARD, sites.PARAMETER):
        yield _firing_at(site), EAGER


def _firing_at(site: sites.Site) -> Feature:
    def check(fw: Harness) -> None:
        net, leaf = fw.model()
        calls: list[None] = []
        site.register(fw, leaf, lambda *arguments: calls.append(None))
        fw.backward(net, X)
        fw.expect("calls", len(calls), 1)

    return Feature(name=f"{site.name} hook", summary="It fires once.", control=check)


def _try(adapter: Adapter, feature: Feature, mode: str) -> bool:
    """Print how the feature went. Return False if the adapter may be at fault."""
    trial = execution.run_control(feature, adapter, execution.Conditions(mode=mode))
    verdict = judging.judge(trial, None, mode)
    name = feature.name if mode == EAGER else f"{feature.name} in {mode} mode"
    if verdict.outcome is Outcome.PASS:
        print(f"ok       {name}")
        return True
    if trial.missing and feature.name not in _ESSENTIAL:
        print(f"missing  {name}: {trial.missing}")
        return True
    print(f"WRONG    {name}: {verdict.reason}\n         It checks this: {feature.summary}")
    print(trial.traceback or "", end="")
    return False


if __name__ == "__main__":
    sys.exit(main())
