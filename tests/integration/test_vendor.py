"""A vendor's own device, compile back end, framework and cases, with hookmatrix installed from its wheel."""

import json
import shutil

import pytest

from support import ROOT
from support.images import built_image
from support.wheels import fault_wheel

CASES = ("--", "-k", "acme_adds_one or (test_forward_hook_replaces_the_output and not keywords and not global)")
# The result of a forward hook is dropped, on the lazy device alone.
LAZY_FAULT = """
    register = torch.nn.Module.register_forward_hook

    def register_broken(module, hook, **options):
        def broken(module, args, output):
            result = hook(module, args, output)
            return None if output.device.type == "lazy" else result
        return register(module, broken, **options)

    torch.nn.Module.register_forward_hook = register_broken
"""


@pytest.fixture
def torch_image(docked):
    return built_image(docked.run("build", "torch_cpu"))


def outcomes(project, cell, out="reports"):
    return {(case["id"], case["mode"]): case["outcome"] for case in project.cell(cell, out)["cases"]}


def test_a_device_a_back_end_an_adapter_and_a_case_come_from_the_vendors_package(docked, torch_image, from_wheel):
    shutil.copytree(ROOT / "tests/inputs/vendor", docked.folder / "vendor")
    matrix = {
        "schema": 1,
        "defaults": {"image": torch_image, "extra_cases": "vendor/cases"},
        "devices": {"cpu": {}, "acme": {"device_type": "lazy", "setup": "acme.device:start", "modes": "eager"}},
        "frameworks": {"torch": {}, "nano": {"adapter": "acme.adapter:NanoAdapter"}},
        "cells": {
            "torch_cpu": {
                "setup": "acme.backends",
                "extra_modes": {"acme": {"like": "aot_eager"}, "acme_broken": {"like": "aot_eager"}},
                "modes": ["acme", "acme_broken"],
            },
            "nano_cpu": {"deselect": "forward_hook_replaces_the_output@jit"},
        },
        "exclude": [{"framework": "nano", "device": "acme"}],
    }
    docked.write("matrix.yaml", json.dumps(matrix))

    docked.run("run", "--install", "./vendor", *CASES, program=from_wheel, code=1)

    own, shared = "acme_adds_one", "forward_hook_replaces_the_output"
    assert outcomes(docked, "torch_acme") == {(own, "eager"): "pass", (shared, "eager"): "pass"}
    assert docked.cell("torch_acme")["computed_on"] == "lazy"
    assert outcomes(docked, "nano_cpu") == {
        (own, "eager"): "pass",
        (shared, "eager"): "pass",
        (own, "jit"): "pass",
        (shared, "jit"): "skipped",
    }
    assert docked.cell("nano_cpu")["notes"] == ["did not run 1 of its cases, which the matrix deselects"]
    assert outcomes(docked, "torch_cpu") == {
        (own, "acme"): "pass",
        (shared, "acme"): "pass",
        (own, "acme_broken"): "error",
        (shared, "acme_broken"): "error",
    }
    assert {case.get("failed_control") for case in docked.cell("torch_cpu")["cases"]} == {None, "acme_broken"}
    assert "acme compiled a graph" in (docked.folder / "reports/torch_cpu/log.txt").read_text()

    docked.run("repro", "reports", program=from_wheel, code=1)
    assert set(outcomes(docked, "torch_cpu", "reports-repro").values()) == {"error"}

    # One entry for the broken back end, as `propose` writes it, and the cell is green.
    docked.run("propose", "reports", program=from_wheel)
    docked.write("matrix.yaml", json.dumps(matrix | {"expectations": "expectations"}))
    docked.run("run", "torch_cpu", "--install", "./vendor", *CASES, program=from_wheel)
    assert set(outcomes(docked, "torch_cpu").values()) == {"pass", "unsupported"}


def test_a_hook_that_is_broken_on_the_lazy_device_alone_turns_only_its_cell_red(docked, torch_image):
    shutil.copytree(ROOT / "examples/lazy", docked.folder, dirs_exist_ok=True)
    matrix = docked.folder / "matrix.yaml"
    text = matrix.read_text().replace("\ndevices:\n", "\ndevices:\n  cpu: {modes: eager}\n")
    matrix.write_text(text.replace("\ndefaults:\n", f"\ndefaults:\n  image: {torch_image}\n"))

    docked.run("run", "--install", fault_wheel(docked.folder / "dist", "torch", LAZY_FAULT), *CASES, code=1)

    assert set(outcomes(docked, "torch_cpu").values()) == {"pass"}
    assert set(outcomes(docked, "torch_lazy").values()) == {"fail"}


RELEASED_EXAMPLE = """\
import numpy as np
import torch
from hookmatrix_cell.marks import in_every_mode


@in_every_mode
def test_my_hooks_survive_compiling(fw):
    def build():
        torch.manual_seed(0)
        return torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.GELU(), torch.nn.Linear(8, 2)).to(fw.device)

    def add_hooks(model):
        model[0].register_forward_hook(clip)

    fw.expect_same_as_eager(build, add_hooks, np.linspace(-3, 3, 32, dtype="float32").reshape(4, 8))


def clip(module, args: tuple[torch.Tensor], output):
    return output.clamp(-1, 1)
"""


def test_the_released_example_of_a_users_model_passes(docked):
    docked.suite(RELEASED_EXAMPLE)

    docked.run("run", "torch_cpu", "--", "--mode=eager", "--mode=aot_eager", "--mode=compiled_autograd", "--mode=trace")

    assert set(outcomes(docked, "torch_cpu").values()) == {"pass"}
