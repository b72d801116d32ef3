"""A backward hook gets no entry for an input that is not a tensor, so the gradients' positions shift."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


class Product(ms.nn.Cell):
    def construct(self, factor, x):
        return x * factor


def count_gradients(factor):
    cell, counts = Product(), []
    cell.register_backward_hook(lambda cell, grad_input, grad_output: counts.append(len(grad_input)))
    assert ms.grad(lambda x: cell(factor, x))(ms.Tensor([1.0])).item() == 3, "the gradient is wrong"
    return counts[0]


assert count_gradients(ms.Tensor(3.0)) == 2, "wrong even for two tensors"
expected, actual = 2, count_gradients(ms.Tensor(3.0) if "--workaround" in sys.argv else 3.0)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
