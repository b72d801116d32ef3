import warnings

import torch
from torch import nn

warnings.simplefilter("ignore", FutureWarning)
torch.manual_seed(0)
model = nn.Sequential(
    nn.utils.weight_norm(nn.Linear(4, 8)), nn.ReLU(), nn.utils.spectral_norm(nn.Linear(8, 2)), nn.LazyLinear(2)
)
for _ in range(8):
    model(torch.randn(3, 4)).sum().backward()
nn.utils.remove_weight_norm(model[0])
nn.utils.remove_spectral_norm(model[2])
print(f"{model(torch.ones(3, 4)).sum().item():.6f}")
