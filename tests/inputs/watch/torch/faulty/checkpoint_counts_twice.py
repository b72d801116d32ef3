# kind: ran-twice
import torch
from transformers import LlamaConfig, LlamaForCausalLM

torch.manual_seed(0)
model = LlamaForCausalLM(
    LlamaConfig(vocab_size=64, hidden_size=16, intermediate_size=32, num_hidden_layers=2, num_attention_heads=2)
)
model.activation_checkpointing_enable()
model.train()
stats = {"tokens": 0}


def count_tokens(module, args, output):
    stats["tokens"] += output.shape[0] * output.shape[1]


model.model.layers[0].mlp.up_proj.register_forward_hook(count_tokens)  # FAULT
ids = torch.randint(3, 64, (2, 8))
for _ in range(3):
    model(ids, labels=ids, use_cache=False).loss.backward()
print(stats)
