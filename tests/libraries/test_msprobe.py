"""The hooks that msprobe, Ascend's tool for debugging precision, registers in torch."""

import json
import sys

import pytest
from library_operators import basic_operators, extreme_values, norms
from library_support import ROWS, drawn, expect_close, gradients, library, perceptron, perceptrons

from hookmatrix_cell.marks import needs, only_on

pytestmark = [
    only_on("torch"),
    needs(basic_operators),
    pytest.mark.skipif(sys.platform != "linux", reason="msprobe is built for Linux only"),
]


def debugger(fw, folder, **settings):
    fw.adapter.is_spoilt = True  # msprobe replaces torch's functions for good, and allows one debugger in a process
    path = folder / "config.json"
    tensors = {"scope": [], "list": [], "data_mode": ["all"]}
    path.write_text(json.dumps({"task": "tensor", "tensor": tensors, "dump_path": str(folder / "dump"), **settings}))
    path.chmod(0o600)  # it refuses a file that others may write
    return library(fw, "msprobe.pytorch").PrecisionDebugger(config_path=str(path))


def dumped(folder, name):
    """The values in each file of that name."""
    import torch

    return [torch.load(path).detach().numpy() for path in folder.glob(f"dump/step0/*/dump_tensor_data/{name}.pt")]


@needs(perceptrons, extreme_values, norms)
def test_msprobe_dumps_modules_and_operations(fw, tmp_path):
    """Hooks that a pre-hook adds on the way save what each module and operation gets and gives, in both passes."""
    model, x = perceptron(fw.device), fw.variable(ROWS)
    hidden = model[0](x)
    hidden.retain_grad()
    output = model[1:](hidden)
    to_x, to_weight = gradients(output.square().sum(), [x, model[0].weight])
    model.zero_grad()
    expected = {
        "Module.1.ReLU.forward.0.input.0": hidden,
        "Module.2.Linear.forward.0.output.0": output,
        "Module.1.ReLU.backward.0.output.0": hidden.grad,
        "Module.0.Linear.backward.0.output.0": to_x,
        "Module.0.Linear.parameters_grad.0.weight": to_weight,
        "Functional.linear.0.forward.output.0": hidden,
        "Functional.linear.0.backward.input.0": hidden.grad,
    }

    probe = debugger(fw, tmp_path, level="mix")
    probe.start(model=model)
    model(x).square().sum().backward()
    probe.stop()
    for name, value in expected.items():
        expect_close(fw, name, dumped(tmp_path, name), [value])
    expect_close(fw, "input gradient", x.grad, to_x)


@needs(perceptrons)
def test_msprobe_replays_a_dumped_input(fw, tmp_path):
    """A pre-hook replaces a module's input with the one that another run dumped."""
    import torch

    model, earlier = perceptron(fw.device), drawn(3, 5)
    expected = model[2](fw.tensor(earlier))
    entry = "Module.2.Linear.forward.0"
    source = tmp_path / "earlier" / "step0" / "proc1" / "dump_tensor_data"
    source.mkdir(parents=True)
    torch.save(torch.from_numpy(earlier), source / f"{entry}.input.0.pt")

    probe = debugger(fw, tmp_path, level="L0", load={"path": str(tmp_path / "earlier"), "modules": [entry]})
    probe.start(model=model)
    output = model(fw.tensor(ROWS))
    probe.stop()
    expect_close(fw, "output", output, expected)
