"""What users stored with a release opens whole in this one. The samples in released/ are never edited."""

import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from packaging.specifiers import SpecifierSet

from hookmatrix.matrix import load_cells
from hookmatrix.results.codec import decode, encode
from hookmatrix.results.merging import merge, read_results
from hookmatrix.settings import Settings
from hookmatrix_cell.frameworks import FRAMEWORKS
from hookmatrix_cell.protocol import expectation_file
from hookmatrix_cell.verdicts import expectations
from support import ROOT

RELEASED = Path(__file__).parent / "released"
FIRST, SECOND = RELEASED / "1", RELEASED / "2"


def holds(new, old):
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*/*.json")), ids=lambda path: f"{path.parent.name}/{path.name}")
def test_results_keep_every_value_and_their_verdicts(path):
    stored = path.read_bytes()
    statuses = {cell["id"]: cell["status"] for cell in json.loads(stored)["cells"]}
    assert {cell.id: cell.status for cell in read_results(path).cells} == statuses
    rewritten = json.loads(encode(decode(stored, "results.json")))
    assert holds(rewritten, json.loads(stored))
    jsonschema.validate(rewritten, json.loads((ROOT / "docs/schemas/results.schema.json").read_text()))


def test_a_pass_of_the_first_release_still_passes_with_installs_and_in_uneven_shards():
    stored = json.loads((FIRST / "results.json").read_bytes())["cells"][0]
    passed = next(case for case in stored["cases"] if case["outcome"] == "pass")
    stored |= {"status": "passed", "installs": [{"kind": "requirement", "spec": "torch"}], "framework_version": "9.0"}

    def shard(position, names):
        cases = [passed | {"id": name} for name in names]
        return stored | {"shard": position, "cases": cases, "collected": [f"{name}@eager" for name in names]}

    file = json.dumps({"schema": 1, "cells": [shard("1/2", "ac"), shard("2/2", "b")]})
    (joined,) = merge(decode(file.encode(), "results.json").cells).cells

    assert (joined.status, joined.collected_total) == ("passed", 3)
    assert joined.notes == ["ran on torch 9.0, not on the matrix's 2.13.0"]


def test_the_second_releases_matrix_keeps_its_cells():
    cells = {cell.id: cell for cell in load_cells(Settings(matrix=SECOND / "matrix.yaml"))}
    assert list(cells) == ["torch_cpu", "torch_acme", "torch_xpu", "nano_cpu"]
    cpu, acme, xpu, nano = cells.values()
    assert cpu.extra_modes == {"cudagraphs": "aot_eager"}
    assert (cpu.extra_cases, cpu.deselect) == ((SECOND / "cases",), ("left_out",))
    assert (acme.device_type, acme.setup) == ("cpu", ("json", "gc:collect"))
    assert (xpu.card_nodes, xpu.card_count, xpu.visible_variable) == ("/dev/xyz[0-9]*", 2, "XYZ_VISIBLE_DEVICES")
    assert xpu.mounts == (f"{SECOND / 'data'}:/data:ro",)
    assert nano.adapter == "acme.adapter:NanoAdapter"


def test_the_second_releases_expectations_keep_every_entry():
    file = expectation_file.read(SECOND / "expectations.toml", FRAMEWORKS, SpecifierSet, custom_names=["acme", "xpu"])
    of_a_case, without_kind, with_kind = file.entries
    cause = file.causes[of_a_case.cause]
    assert (cause.workaround, cause.script) == ("Register the hook earlier.", "raise SystemExit(1)\n")
    assert (of_a_case.link, of_a_case.triggers) == (cause.link, ("tensor on_view after_alias_changed",))
    assert (without_kind.scope.features, without_kind.kind) == (("reentrant_recomputation",), None)
    assert (with_kind.scope.features, with_kind.kind) == (("selective_recomputation",), "raises")
    assert [cancel.features for cancel in file.cancels] == [("non_reentrant_recomputation",)]


def test_a_matrix_keeps_its_cells():
    cells = {cell.id: cell for cell in load_cells(Settings(matrix=FIRST / "matrix.yaml"))}
    assert list(cells) == ["torch_cpu", "torch_cpu-2.10", "torch_npu", "paddle_cpu"]
    assert (cells["torch_cpu-2.10"].packages, cells["torch_cpu"].base_image) == (
        ("torch==2.10+cpu",),
        "python:3.10-slim",
    )
    npu = cells["torch_npu"]
    assert (npu.runner, npu.runner_engine, npu.shards) == (("self-hosted", "ascend-910b"), "podman", 2)
    assert (npu.modes, npu.experimental, npu.user, npu.memory) == (("eager", "export"), True, "root", "8g")
    assert (npu.suite, npu.expectations) == (FIRST / "tests", (FIRST / "expectations.toml",))
    assert cells["paddle_cpu"].image == "images.example/paddle:3"


def test_expectations_keep_every_entry():
    file = expectations.read(FIRST / "expectations.toml")
    assert [entry.kind for entry in file.entries] == ["silent", "warns", "raises", "crashes", "unsupported"]
    assert (file.framework, file.entries[0].observed, len(file.cancels)) == ("torch", {"result": [66, -138]}, 1)


def test_every_case_keeps_its_id():
    """Users' expectations name cases, and an entry that names none stops their run."""
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "--framework=torch", "--mode=eager"]
    listed = subprocess.check_output([*command, "-p", "no:cacheprovider"], cwd=ROOT / "tests/hooks", text=True)
    ids = {name.replace("[eager]", "").replace("-eager]", "]") for name in re.findall(r"::test_(.*)", listed)}
    assert set((FIRST / "cases.txt").read_text().split()) - ids == set()
