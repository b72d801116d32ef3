"""Short seeded hunts in real cells. The long ones belong to the nightly workflow."""

import pytest

from support.project import NOX
from support.wheels import fault_wheel

# One fault that needs two features, and one that takes the process down.
FAULTS = """
    import os
    Module = torch.nn.Module
    register_forward_hook = Module.register_forward_hook

    def ignoring_prepend(self, hook, *, prepend=False, **options):
        return register_forward_hook(self, hook, **options)

    Module.register_forward_hook = ignoring_prepend
    Module.register_state_dict_pre_hook = lambda self, hook: os.abort()
"""


def test_a_seeded_batch_through_nox_finds_nothing(docked):
    arguments = ["paddle_cpu", "--seed", "1", "--", "--mode", "eager", "--programs", "150"]
    printed = docked.run("-s", "hunt", "--", *arguments, program=NOX)

    (search,) = [case for case in docked.cell()["cases"] if case["topic"] == "search"]
    assert search["observation"]["ran"] == 150
    assert "passed (hunt" in printed
    assert not (docked.folder / "reports/paddle_cpu/findings").exists()


def test_planted_faults_become_scripts_that_repro_replays(docked):
    fault = fault_wheel(docked.folder / "dist", "torch", FAULTS)

    printed = docked.run("hunt", "torch_cpu", "--install", fault, "--", "--mode", "eager", "--programs", "250", code=1)

    findings = {case["outcome"]: case for case in docked.cell()["cases"] if case["topic"] == "findings"}
    assert set(findings) == {"fail", "crash"}
    script = (docked.folder / f"reports/torch_cpu/findings/{findings['fail']['id']}.py").read_text()
    assert script.startswith("# Expected: ")
    assert "prepend=True" in script
    assert len(script.splitlines()) <= 40
    assert script.splitlines()[0] in printed

    printed = docked.run("repro", "reports", "--case", findings["fail"]["id"], code=1)
    assert "the same failure came back" in printed


SPOILT_BY_A_TENSOR_HOOK = """
    ran = []
    register_hook, backward = torch.Tensor.register_hook, torch.Tensor.backward

    def failing(self, *args, **options):
        if ran:
            raise RuntimeError("a tensor hook has run")
        return backward(self, *args, **options)

    torch.Tensor.register_hook = lambda self, hook: register_hook(self, lambda grad: ran.append(1) or hook(grad))
    torch.Tensor.backward = failing
"""
EVERY_50TH_CALL = """
    import functools, itertools, os
    calls = itertools.count(1)
    register = torch.nn.Module.register_forward_hook

    def unreliable(hook, *args):
        return hook(*args) if next(calls) % 50 else {action}

    # A hooked model must still survive pickling.
    unreliable.__module__ = "torch"
    torch.unreliable = unreliable
    torch.nn.Module.register_forward_hook = lambda self, hook, **options: register(
        self, functools.partial(unreliable, hook), **options
    )
"""
# It ends the process if a hook, or one of the names that give proof of a mode, is not what it should be.
CHECK_OF_NAMES = """
    import os
    shipped = torch.compile, torch.jit.load
    register = torch.nn.Module.register_forward_hook

    def checking(self, hook, **options):
        if (torch.compile, torch.jit.load) != shipped or not hook.__module__.startswith("program_"):
            os.abort()
        return register(self, hook, **options)

    torch.nn.Module.register_forward_hook = checking
"""


@pytest.mark.parametrize(
    ("fault", "seen"),
    [
        pytest.param(SPOILT_BY_A_TENSOR_HOOK, "RuntimeError: a tensor hook has run", id="spoilt"),
        pytest.param(EVERY_50TH_CALL.format(action="os.kill(os.getpid(), 11)"), "dies of SIGSEGV", id="segfault"),
        pytest.param(EVERY_50TH_CALL.format(action="None"), "# Got: ", id="dropped"),
    ],
)
def test_a_fault_that_needs_earlier_programs_is_red(docked, fault, seen):
    plugin = fault_wheel(docked.folder / "dist", "torch", fault)

    printed = docked.run("hunt", "torch_cpu", "--install", plugin, "--", "--mode=eager", "--programs=400", code=1)

    assert seen in printed
    assert "without any hook" not in printed


def test_a_hunt_runs_the_framework_as_it_is_shipped(docked):
    plugin = fault_wheel(docked.folder / "dist", "torch", CHECK_OF_NAMES)
    modes = ["--mode=aot_eager", "--mode=trace"]

    printed = docked.run("hunt", "torch_cpu", "--install", plugin, "--", *modes, "--programs=6")

    assert "12 programs, 0 findings" in printed
