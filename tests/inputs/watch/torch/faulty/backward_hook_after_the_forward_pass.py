# kind: bypassed
import torch
from torch import nn

model = nn.Sequential(nn.Sequential(nn.Linear(4, 4)), nn.Linear(4, 4))
score = model(torch.ones(4)).sum()
model[0].register_full_backward_hook(lambda m, gin, gout: None)  # FAULT CALLS 0
score.backward()  # AT
