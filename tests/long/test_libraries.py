"""The libraries' cases can fail, and blame the right thing. Installing the libraries is too long for the gate."""

import pytest

from support import ROOT
from support.project import Project

CASES = ROOT / "tests/libraries"


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path, {"HOOKMATRIX_ENGINE": "venv"})
    project.matrix(torch_cpu={"env": {"PYTHONPATH": str(ROOT / "tests/faults")}})
    return project


def red_run(project, *arguments):
    """The ids of the cases of an eager run, by outcome."""
    project.run("run", "torch_cpu", "--libraries", "--", "libraries", "--mode=eager", *arguments, code=1)
    cases = {}
    for case in project.cell()["cases"]:
        cases.setdefault(case["outcome"], set()).add(case["id"])
    return cases


def test_cases_fail_when_torch_drops_what_a_hook_returns(project):
    cases = red_run(project, "-p", "planted_throughout", "--plant=*.result_ignored")

    assert set(cases) == {"pass", "differs", "fail"}
    assert cases["fail"] == {
        "accelerate_hooks_run_inside_torchs_own",
        "captum_ablates_each_neuron",
        "captum_deep_lift",
        "captum_guides_gradients_in_a_model_that_has_run",
        "captum_integrates_gradients_over_embeddings",
        "captum_propagates_relevance",
        "msprobe_dumps_modules_and_operations",
        "msprobe_replays_a_dumped_input",
        "peft_projects_gradients_off_the_frozen_subspace",
        "transformers_neftune_adds_noise_in_training",
    }


def test_cases_fail_when_torch_never_calls_a_modules_hooks(project):
    kinds = ("register_forward_pre_hook", "register_forward_hook", "register_full_backward_hook")
    cases = red_run(project, "-p", "lacking", *(f"--drops={kind}" for kind in kinds))

    assert "error" not in cases
    # These depend on other kinds of hook.
    assert cases["pass"] == {
        "accelerate_brings_weights_from_the_host_for_each_call",
        "accelerate_compresses_gradients_between_ranks",
        "accelerate_generates_with_a_layer_on_disk",
        "accelerate_widens_weights_for_each_call",
        "opacus_saves_an_lstm_under_torchs_names",
        "peft_projects_gradients_off_the_frozen_subspace",
        "transformers_loads_an_old_checkpoint",
        "transformers_schedules_a_weight_during_backward",
    }


def test_no_hook_is_blamed_for_a_missing_operator(project):
    # The first is one of Llama's own. Only hooks use the others.
    operators = ("silu", "_unique2", "sign", "isinf", "scatter_add_", "linalg_vector_norm")
    cases = red_run(project, "-p", "lacking", *(f"--lacks-operator={name}" for name in operators))

    assert set(cases) == {"pass", "differs", "error"}
    assert all(case["failed_control"] for case in project.cell()["cases"] if case["outcome"] == "error")


def test_a_missing_library_is_an_error_that_no_entry_excuses(project):
    project.write(
        "excuses.toml",
        """
        schema = 1
        framework = "torch"

        [[entry]]
        features = ["llama_inference", "llama_training"]
        reason = "The device cannot run Llama."
        """,
    )
    project.matrix(torch_cpu={"extra_cases": [str(CASES)], "expectations": ["excuses.toml"]})

    project.run("run", "torch_cpu", "--", "extra", "--mode=eager", code=1)

    cases = project.cell()["cases"]
    assert len(cases) > 30
    assert {case["outcome"] for case in cases} == {"error"}
    assert all("cannot be imported" in case["reason"] for case in cases)
