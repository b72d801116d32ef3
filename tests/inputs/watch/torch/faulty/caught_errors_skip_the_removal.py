# kind: left-behind
import torch
from torch import nn

model = nn.Linear(4, 4)
model.register_forward_hook(lambda m, a, out: out + 1)
batches = [torch.ones(4), torch.ones(5), torch.ones(4)]

for batch in batches:
    try:
        handle = model.register_forward_hook(lambda m, a, out: out * 0)  # FAULT
        model(batch)  # AT
        handle.remove()
    except RuntimeError:
        pass


def evaluate():
    for batch in batches:
        handles = []
        handles.append(model.register_forward_pre_hook(lambda m, a: None))  # FAULT
        try:
            model(batch)  # AT
        except RuntimeError:
            continue
        for each in handles:
            each.remove()


def retry():
    handle = model.register_forward_pre_hook(lambda m, a: None)
    for batch in batches[1:]:
        try:
            model(batch)
            handle.remove()
            break
        except RuntimeError:
            continue


evaluate()
retry()
