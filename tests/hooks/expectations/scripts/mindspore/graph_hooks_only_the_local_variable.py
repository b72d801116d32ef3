"""Under jit, register_hook acts only on the local variable, so one that a hook or a helper makes is lost."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


def tenfold(grad):
    return grad * 10


def hook_output(cell, args, output):
    output.register_hook(tenfold)
    return output if workaround else None


def gradient(hooked, prepare):
    cell = ms.nn.ReLU()
    if hooked:
        cell.register_forward_hook(hook_output)
    return ms.grad(prepare(lambda x: cell(x) * 2))(ms.Tensor([1.0])).item()


workaround = "--workaround" in sys.argv
assert gradient(hooked=False, prepare=ms.jit) == 2, "wrong even without the hook"
assert gradient(hooked=True, prepare=lambda function: function) == 20, "wrong even without jit"
expected, actual = 20, gradient(hooked=True, prepare=ms.jit)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
