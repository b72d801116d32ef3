"""A user's own device, mode and framework under plain pytest."""

import os
import subprocess
import sys

import pytest

from support import ROOT

VENDOR = ROOT / "tests/inputs/vendor"
WRONG_WHEN_COMPILED = """
    @compiled_too
    def test_case(fw):
        fw.forward(fw.scale(3), X)
        fw.expect("value", int(fw.mode != "eager"), 0)
"""


def entry(scope, observed=1):
    return f'[[entry]]\ncases = ["case"]\n{scope}\nkind = "silent"\nreason = "Known."\nobserved.value = {observed}\n'


def test_an_extra_mode_inherits_cases_and_expectations(suite):
    suite.cases(WRONG_WHEN_COMPILED)
    suite.cases('@compiled_too\n@pytest.mark.not_in("aot_eager")\ndef test_other(fw): pass', topic="other")
    suite.expectations(entry('modes = ["aot_eager"]'))

    result = suite.run("--extra-mode=mine=aot_eager", "--extra-mode=yours=inductor", "--mode=mine", "--mode=yours")

    assert result.outcomes == {("case", "mine"): "differs", ("case", "yours"): "fail", ("other", "yours"): "error"}


@pytest.mark.parametrize(
    ("own", "outcome"),
    [
        (entry('modes = ["mine"]', observed=2), "fail"),
        ('[[cancel]]\ncases = ["case"]\nmodes = ["mine"]\n', "fail"),
        (entry('modes = ["aot_eager"]\ndevices = ["card"]', observed=2), "fail"),
        (entry('modes = ["theirs"]', observed=2), "differs"),
    ],
)
def test_an_entry_for_the_users_own_name_wins_over_an_inherited_one(suite, own, outcome):
    suite.cases(WRONG_WHEN_COMPILED)
    suite.expectations(entry('modes = ["aot_eager"]\ndevices = ["cpu"]') + own)
    stack = ["--device=card", "--device-type=cpu", "--extra-mode=mine=aot_eager", "--custom-name=theirs"]

    assert suite.only(*stack, "--mode=mine")["outcome"] == outcome


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--device=cuad"], 'did you mean "cuda"'),
        (["--device=npu", "--device-type=cpu"], "npu is always of the type npu"),
        (["--extra-mode=mine"], '"mine" cannot be like ""'),
        (["--framework=mine"], "or add --adapter"),
    ],
)
def test_bad_options_are_refused(suite, arguments, message):
    suite.cases(WRONG_WHEN_COMPILED)
    result = suite.run(*arguments)

    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert message in result.stderr.str()


def test_a_tensor_may_wait_on_the_host_only_if_the_adapter_says_so(suite):
    suite.adapter("Toy.may_wait_on_host = lambda self, tensor: tensor.array[0] == 1")
    suite.cases(
        """
        @pytest.mark.parametrize("first", [1, 2])
        def test_case(fw, first):
            tensor = fw.tensor([first])
            tensor.device = "cpu"
            fw.expect("value", tensor, [first])
        """
    )
    assert suite.run("--device=npu").outcomes == {("case[1]", "eager"): "pass", ("case[2]", "eager"): "fail"}


@pytest.fixture
def selfcheck(tmp_path):
    def selfcheck(change):
        (tmp_path / "mine.py").write_text(f"from acme.adapter import *\nclass Mine(NanoAdapter):\n    {change}\n")
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [ROOT / "src", VENDOR, tmp_path]))}
        command = [sys.executable, "-m", "hookmatrix_cell.selfcheck", "mine:Mine"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    return selfcheck


@pytest.mark.parametrize(
    ("change", "status", "text"),
    [
        ("pass", 0, "ok       forward hook"),
        ("def compile(self, module, *rest): return module", 1, "no compiled graph ran"),
        ("def scale(self, weight): return super().scale(weight * 2)", 1, "WRONG    models"),
        ("def register(self, *rest): pass", 1, "WRONG    forward hook"),
        ("def device_of(self, tensor): return 'CPU:0'", 1, "device_of must give 'cpu'"),
        ("pair = Adapter.pair", 2, "lacks methods; define pair"),
    ],
)
def test_the_selfcheck_names_what_is_wrong_with_an_adapter(selfcheck, change, status, text):
    code, output = selfcheck(change)

    assert code == status, output
    assert text in output
