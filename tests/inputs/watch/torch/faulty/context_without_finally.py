# kind: left-behind
from contextlib import contextmanager

import torch
from transformers import GPT2Config, GPT2LMHeadModel


@contextmanager
def ablated(module):
    handle = module.register_forward_hook(lambda m, a, out: out * 0)  # FAULT
    yield
    handle.remove()


torch.manual_seed(0)
model = GPT2LMHeadModel(
    GPT2Config(
        vocab_size=64, n_positions=64, n_embd=16, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0, pad_token_id=None
    )
)
model.eval()
ids = torch.randint(3, 64, (2, 8))
baseline = model(ids).logits
for batch in (ids, ids.repeat(1, 20)):
    try:
        with ablated(model.transformer.h[1].mlp):
            model(batch)
    except IndexError:
        pass  # too long for the model
again = model(ids).logits
print((again - baseline).abs().max().item())
