"""Cases on the proof that CINN compiled a model. Paddle's CPU build has no CINN."""

import dataclasses

import paddle
import pytest

from hookmatrix_cell.frameworks import FRAMEWORKS
from hookmatrix_cell.frameworks.paddle.adapter import PaddleAdapter
from hookmatrix_cell.inputs import X
from hookmatrix_cell.marks import needs_no_hook

pytestmark = needs_no_hook
CINN = FRAMEWORKS["paddle"].mode("cinn")


def compiled(mode):
    adapter = PaddleAdapter("cpu")
    adapter.spec = dataclasses.replace(FRAMEWORKS["paddle"], modes=(mode,))
    return adapter, adapter.compile(adapter.scale(X), "cinn", [], None)


def test_a_build_without_cinn_says_so(fw):
    adapter, call = compiled(CINN)
    call(fw.tensor(X))

    fw.expect("runs", adapter.compiled_runs, 0)
    fw.expect("cause", adapter.fallbacks[0].partition(";")[0], "this build of Paddle has no CINN")


@pytest.mark.parametrize(("operation", "counts"), [(CINN.proof, [0, 1]), ("pd_op.multiply", [1, 0])])
def test_a_run_counts_only_if_its_program_holds_the_operation(fw, monkeypatch, operation, counts):
    adapter, call = compiled(dataclasses.replace(CINN, proof=operation))
    monkeypatch.setattr(paddle, "is_compiled_with_cinn", lambda: True)
    call(fw.tensor(X))

    fw.expect("runs", [adapter.compiled_runs, adapter.runs_without_backend], counts)
