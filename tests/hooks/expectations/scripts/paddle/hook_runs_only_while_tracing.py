"""A static program runs a child's hook once, while it is built, and keeps only its tensor operations."""

import os
import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import paddle


def count_calls(prepare):
    model, calls = paddle.nn.Sequential(paddle.nn.ReLU()), []
    model[0].register_forward_post_hook(lambda *args: calls.append(1))
    prepared = prepare(model)
    for _ in range(3):
        assert prepared(paddle.ones([1])).item() == 1
    return len(calls)


os.environ["MIN_GRAPH_SIZE"] = "0"  # or else full_graph=False leaves so small a model uncompiled
full_graph = "--workaround" not in sys.argv
assert count_calls(lambda model: model) == 3, "wrong even without to_static"
expected, actual = 3, count_calls(lambda model: paddle.jit.to_static(model, full_graph=full_graph))
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
