"""What an unpack hook returns is read with the strides of the view that was packed, so its elements are mixed up."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import paddle


def gradient(hooked):
    weight = paddle.to_tensor([[1.0, 1.0], [1.0, 1.0]], stop_gradient=False)
    x = paddle.to_tensor([[1.0, 2.0], [3.0, 4.0]], stop_gradient=False)
    if hooked:
        with paddle.autograd.saved_tensors_hooks(lambda tensor: tensor.numpy(), paddle.to_tensor):
            output = x.transpose([1, 0]) * weight
    else:
        output = x.transpose([1, 0]) * weight
    output.sum().backward()
    return weight.grad.tolist()


expected, actual = [[1, 3], [2, 4]], gradient(hooked=True)
assert gradient(hooked=False) == expected, "wrong even without the hooks"
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
