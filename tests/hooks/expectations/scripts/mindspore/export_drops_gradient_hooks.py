"""A MindIR file holds only the forward computation, so gradient hooks are dropped."""

import sys
import tempfile

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


class Model(ms.nn.Cell):
    def __init__(self, middle):
        super().__init__()
        self.middle = middle

    def construct(self, x):
        return self.middle(x * 3) * 2


def tenfold(cell, grad_input, grad_output):
    return (grad_input[0] * 10,)


def gradient_after_export(cell):
    if "--workaround" in sys.argv:
        return ms.grad(ms.jit(cell.construct))(x).item()
    ms.set_context(mode=ms.GRAPH_MODE)
    with tempfile.TemporaryDirectory() as folder:
        ms.export(cell, x, file_name=f"{folder}/model", file_format="MINDIR")
        return ms.grad(ms.nn.GraphCell(ms.load(f"{folder}/model.mindir")))(x).item()


hooked, x = Model(ms.nn.ReLU()), ms.Tensor([1.0])
hooked.middle.register_backward_hook(tenfold)
assert ms.grad(hooked)(x).item() == 60, "wrong even without the export"
assert gradient_after_export(Model(ms.nn.ReLU())) == 6, "wrong even without the hook"
expected, actual = 60, gradient_after_export(hooked)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
