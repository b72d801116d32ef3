"""Export drops the hooks of the outermost cell."""

import sys
import tempfile

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


class Holder(ms.nn.Cell):
    def __init__(self, member):
        super().__init__()
        self.member = member

    def construct(self, x):
        return self.member(x)


def tenfold(cell, args, output):
    return output * 10


def output_after_export(cell):
    exported = Holder(cell) if "--workaround" in sys.argv else cell
    with tempfile.TemporaryDirectory() as folder:
        ms.export(exported, x, file_name=f"{folder}/model", file_format="MINDIR")
        return ms.nn.GraphCell(ms.load(f"{folder}/model.mindir"))(x).item()


hooked, x = ms.nn.ReLU(), ms.Tensor([1.0])
hooked.register_forward_hook(tenfold)
assert hooked(x).item() == 10, "wrong even without the export"
assert output_after_export(ms.nn.ReLU()) == 1, "wrong even without the hook"
expected, actual = 10, output_after_export(hooked)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
