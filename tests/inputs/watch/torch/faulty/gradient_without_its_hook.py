# kind: bypassed
import dataclasses

import torch
from torch import nn


@dataclasses.dataclass
class Result:
    value: torch.Tensor


class Wrapping(nn.Linear):
    def forward(self, x):
        return self.wrap(super().forward(x))


x = torch.ones(2, 4, requires_grad=True)
listed, boxed, mixed = Wrapping(4, 4), Wrapping(4, 4), Wrapping(4, 4)
listed.wrap = lambda y: [y]
boxed.wrap = Result
mixed.wrap = lambda y: (y * 2, {"extra": y * 3})
listed.register_full_backward_pre_hook(lambda m, gout: None)  # FAULT
boxed.register_full_backward_hook(lambda m, gin, gout: None)  # FAULT
mixed.register_full_backward_hook(lambda m, gin, gout: None)  # FAULT CALLS 1
listed(x)[0].sum().backward()  # AT
torch.autograd.grad(boxed(x).value.sum(), x)  # AT
mixed(x)[0].sum().backward()
mixed(x)[1]["extra"].sum().backward()  # AT

view = (x * 2).view(8)
view.register_hook(lambda grad: grad * 0)  # FAULT
view.relu_().sum().backward()  # AT

swapped = nn.Linear(4, 4)
swapped.weight.register_hook(lambda grad: grad * 0)  # FAULT
torch.__future__.set_swap_module_params_on_conversion(True)
swapped.double()(x.double()).sum().backward()  # AT

wrapper = torch.compile(nn.Linear(4, 4), backend="eager")
wrapper.register_full_backward_hook(lambda m, gin, gout: None)  # FAULT
wrapper(x).sum().backward()  # AT
