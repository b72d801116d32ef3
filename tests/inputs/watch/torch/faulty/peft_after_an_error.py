# kind: left-behind
import torch
from peft import LoraConfig, get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM

torch.manual_seed(0)
model = LlamaForCausalLM(
    LlamaConfig(vocab_size=64, hidden_size=16, intermediate_size=32, num_hidden_layers=2, num_attention_heads=2)
)
model = get_peft_model(
    model, LoraConfig(r=2, target_modules=["v_proj"], init_lora_weights=False, task_type="CAUSAL_LM")
).eval()
ids = torch.randint(3, 64, (2, 8))
before = model(input_ids=ids).logits
base = model(input_ids=ids, adapter_names=["__base__", "__base__"]).logits
try:
    model(input_ids=ids + 100, adapter_names=["__base__", "__base__"])  # one bad request
except IndexError:
    pass
after = model(input_ids=ids).logits
print(f"{(after - before).abs().max().item():.4f}")
