"""Short seeded hunts in real cells. The long ones belong to the nightly workflow."""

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
