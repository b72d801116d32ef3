"""In evaluation with a padding mask, an encoder passes nested tensors to its layers, and so to their hooks."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


def hook_gets_nested_tensor(training):
    layer = torch.nn.TransformerEncoderLayer(4, 2, 4, batch_first=True)
    encoder = torch.nn.TransformerEncoder(layer, 1, enable_nested_tensor="--workaround" not in sys.argv)
    inputs = []
    encoder.layers[0].register_forward_pre_hook(lambda module, args: inputs.append(args[0]))
    mask = torch.tensor([[False, False], [False, True]])
    with torch.no_grad():
        encoder.train(training)(torch.ones(2, 2, 4), src_key_padding_mask=mask)
    return inputs[0].is_nested


assert not hook_gets_nested_tensor(training=True), "nested even in training"
expected, actual = False, hook_gets_nested_tensor(training=False)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
