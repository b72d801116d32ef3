"""A backward hook sees only tensors that are the output itself or direct members of an output tuple."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


class Nested(ms.nn.Cell):
    def construct(self, x):
        return x * 2, [x * 3]


def count_calls(pick):
    cell, calls = Nested(), []

    def hook_output(cell, args, output):
        pick(output).register_hook(lambda grad: calls.append(1))

    if "--workaround" in sys.argv:
        cell.register_forward_hook(hook_output)
    else:
        cell.register_backward_pre_hook(lambda cell, grad_output: calls.append(1))
    ms.grad(lambda x: pick(cell(x)) * 5)(ms.Tensor([1.0]))
    return len(calls)


assert count_calls(lambda output: output[0]) == 1, "fails even for a tensor at the top level"
expected, actual = 1, count_calls(lambda output: output[1][0])
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
