"""A static program keeps the hooks that the children had when it was built."""

import os
import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import paddle


def outputs(prepare):
    model, x = paddle.nn.Sequential(paddle.nn.ReLU()), paddle.ones([1])
    handle = model[0].register_forward_post_hook(lambda layer, args, output: output * 10)
    prepared = prepare(model)
    assert prepared(x).item() == 10, "wrong even before the hooks change"
    handle.remove()
    after_removal = prepared(x).item()
    model[0].register_forward_post_hook(lambda layer, args, output: output + 1)
    return [after_removal, prepared(x).item()]


os.environ["MIN_GRAPH_SIZE"] = "0"  # or else full_graph=False leaves so small a model uncompiled
full_graph = "--workaround" not in sys.argv
assert outputs(lambda model: model) == [1, 2], "wrong even without to_static"
expected, actual = [1, 2], outputs(lambda model: paddle.jit.to_static(model, full_graph=full_graph))
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
