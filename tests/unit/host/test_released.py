"""What users stored with a release opens whole in this one. The samples in released/ are never edited."""

import json
from pathlib import Path

import jsonschema

from hookmatrix.matrix import load_cells
from hookmatrix.results.codec import decode, encode
from hookmatrix.settings import Settings
from hookmatrix_cell import expectations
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
    rewritten = json.loads(b"".join(encode(decode(stored, "results.json"))))
    assert holds(rewritten, json.loads(stored))
    jsonschema.validate(rewritten, json.loads((ROOT / "docs/schemas/results.schema.json").read_text()))


def test_a_matrix_keeps_its_cells():
    cells = {cell.id: cell for cell in load_cells(Settings(matrix=FIRST / "matrix.yaml"))}
    assert len(cells) == 12
    assert cells["torch_npu"].packages[:2] == ("torch==2.13.0+cpu", "torch-npu==2.13.0")
    assert cells["jittor_cuda"].env["nvcc_path"] == "/usr/local/cuda/bin/nvcc"


def test_expectations_are_read():
    assert expectations.read(FIRST / "expectations.toml").framework == "torch"
