# kind: ran-twice
import torch
from torch import nn
from transformers import GPT2Config, GPT2LMHeadModel

torch.manual_seed(0)
model = GPT2LMHeadModel(
    GPT2Config(
        vocab_size=64, n_positions=64, n_embd=16, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0, pad_token_id=None
    )
)
model.eval()
direction = torch.randn(16)


def steered_loss(ids, strength):
    model.transformer.h[0].mlp.register_forward_hook(lambda m, a, out: out + strength * direction)  # FAULT
    with torch.no_grad():
        return nn.functional.cross_entropy(model(ids).logits[:, :-1].flatten(0, 1), ids[:, 1:].flatten()).item()


ids = torch.randint(3, 64, (2, 8))
print([steered_loss(ids, s) for s in (0.5, 1.0, 0.0)])
