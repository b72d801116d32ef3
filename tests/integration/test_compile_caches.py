"""Compiled code of different builds never mixes."""

import json
import sys

from support.wheels import fault_wheel

TANH = """
import torch

def test_tanh():
    x = torch.linspace(-2, 2, 8)
    torch.testing.assert_close(torch.compile(lambda x: x.tanh())(x), x.tanh())
"""
TO_SINH = """
import torch
from torch._inductor.lowering import lowerings

lowerings[torch.ops.aten.tanh.default] = lowerings[torch.ops.aten.sinh.default]
"""
PROBE = """
python -c 'from multiprocessing.connection import Listener; Listener().close(); print("a socket fits")'
echo "cached: [$(ls "$XDG_CACHE_HOME")$(ls "$TMPDIR")]"
touch "$XDG_CACHE_HOME/kernel" "$TMPDIR/leftover"
"""


def test_a_plug_in_that_changes_a_lowering_shares_no_kernel_with_a_plain_run(project):
    # For one kernel, these two steps of inductor would take most of the time.
    quick = {"TORCHINDUCTOR_VEC_ISA_OK": "0", "TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS": "0"}
    project.matrix(torch_cpu={"env": quick})
    project.suite(TANH)
    plug_in = fault_wheel(project.folder, "torch._inductor.compile_fx", TO_SINH.strip())
    project.run("run", "torch_cpu")

    project.run("run", "torch_cpu", "--install", plug_in, code=1)
    assert "Tensor-likes are not close" in project.cell()["cases"][0]["reason"]

    project.run("run", "torch_cpu")


def test_the_suite_and_the_cells_settings_each_give_another_cache(project, tmp_path):
    project.env |= {"HOOKMATRIX_ENGINE": "host", "HOOKMATRIX_HOST_PYTHON": sys.executable}
    project.env["HOOKMATRIX_CACHE_DIR"] = tmp_path / ("long " * 20)

    def probe(**settings):
        block = {"packages": "torch"} | settings
        project.write("matrix.yaml", json.dumps({"schema": 1, "devices": "cpu", "frameworks": {"torch": block}}))
        return project.run("shell", "torch_cpu", typed=PROBE)

    assert "a socket fits\n" in probe()
    assert "cached: [kernel]" in probe()
    assert "cached: []" in probe(setup="lowerings")
    assert "cached: []" in probe(env={"LOWERING": "sinh"})
    for text in ("tanh", "sinh"):
        project.suite(f"LOWERING = '{text}'")
        assert "cached: []" in probe()
