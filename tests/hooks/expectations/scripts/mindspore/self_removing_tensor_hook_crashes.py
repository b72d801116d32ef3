"""A tensor hook that removes itself while it runs crashes the process."""

import multiprocessing
import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


def differentiate(remove_inside):
    def hook(grad):
        if remove_inside:
            handle.remove()
        return grad * 10

    weight = ms.Parameter(ms.Tensor([1.0]))
    handle = weight.register_hook(hook)
    gradients = ms.grad(lambda x: x * weight, None, [weight])(ms.Tensor([3.0]))
    if not remove_inside:
        handle.remove()
    assert gradients[0].item() == 30


def exit_code(remove_inside):
    process = multiprocessing.get_context("fork").Process(target=differentiate, args=[remove_inside])
    process.start()
    process.join()
    return process.exitcode


assert exit_code(remove_inside=False) == 0, "fails even if the hook stays"
expected, actual = 0, exit_code(remove_inside="--workaround" not in sys.argv)
assert actual <= 0, "an error, not a crash"
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
