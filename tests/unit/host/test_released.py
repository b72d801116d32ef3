"""What users stored with a release opens whole in this one. The samples in released/ are never edited."""

import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema

from hookmatrix.matrix import load_cells
from hookmatrix.results.codec import decode, encode
from hookmatrix.settings import Settings
from hookmatrix_cell.verdicts import expectations
from support import ROOT

FIRST = Path(__file__).parent / "released" / "1"


def holds(new, old):
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_results_keep_every_value():
    stored = (FIRST / "results.json").read_bytes()
    rewritten = json.loads(encode(decode(stored, "results.json")))
    assert holds(rewritten, json.loads(stored))
    jsonschema.validate(rewritten, json.loads((ROOT / "docs/schemas/results.schema.json").read_text()))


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
