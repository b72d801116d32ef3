"""A tensor hook's result is not checked: a wrong shape flows on, and a non-tensor crashes the process."""

import multiprocessing
import os
import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import paddle


def differentiate(result):
    x = paddle.to_tensor([1.0, 1.0], stop_gradient=False)
    hidden = x * 3
    hidden.register_hook(lambda grad: result())
    try:
        hidden.sum().backward()
    except Exception:
        os._exit(10)


def ending(result):
    process = multiprocessing.get_context("fork").Process(target=differentiate, args=[result])
    process.start()
    process.join()
    if process.exitcode < 0:
        return "crashed"
    return {0: "accepted", 10: "refused"}[process.exitcode]


assert ending(lambda: paddle.ones([2])) == "accepted", "fails even with a gradient of the right shape"
expected = ["refused", "refused"]
actual = [ending(lambda: paddle.ones([3])), ending(lambda: "text")]
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
