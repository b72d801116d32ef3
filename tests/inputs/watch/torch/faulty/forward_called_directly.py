# kind: never-ran
import torch
from transformers import BertConfig, BertModel

torch.manual_seed(0)
model = BertModel(
    BertConfig(vocab_size=64, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32)
).eval()
features = []
model.register_forward_hook(lambda m, a, out: features.append(out.pooler_output))  # FAULT
ids = torch.randint(3, 64, (2, 8))
with torch.no_grad():
    for row in ids:
        model.forward(input_ids=row[None])
print("collected", len(features))
