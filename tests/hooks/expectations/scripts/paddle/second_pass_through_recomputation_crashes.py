"""A second backward pass through a reentrant recomputation crashes the process, with or without hooks."""

import multiprocessing
import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import paddle
from paddle.distributed.fleet.utils import recompute


def differentiate(passes):
    x = paddle.to_tensor([1.0], stop_gradient=False)
    reentrant = "--workaround" not in sys.argv
    loss = recompute(lambda x: x * x, x, use_reentrant=reentrant, preserve_rng_state=False).sum()
    for _ in range(passes - 1):
        loss.backward(retain_graph=True)
    loss.backward()
    assert x.grad.item() == 2 * passes


def exit_code(passes):
    process = multiprocessing.get_context("fork").Process(target=differentiate, args=[passes])
    process.start()
    process.join()
    return process.exitcode


assert exit_code(passes=1) == 0, "fails even with one pass"
expected, actual = 0, exit_code(passes=2)
assert actual <= 0, "an error, not a crash"
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
