import functools

import torch
from torch import nn


def anything(*args):
    return None


class Counter:
    def __call__(self, module, args, output):
        return None


torch.manual_seed(0)
everywhere = nn.modules.module
everywhere.register_module_parameter_registration_hook(anything)  # CALLS 4
model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model[0].register_forward_pre_hook(anything)  # CALLS 3
model[0].register_forward_hook(anything)  # CALLS 3
first = model[0].register_forward_hook(anything, prepend=True)  # CALLS 1
model[1].register_forward_hook(Counter())  # CALLS 3
model[1].register_forward_hook(functools.partial(anything, 1), with_kwargs=True)  # CALLS 3
model[1].register_forward_hook(torch.no_grad()(anything))  # CALLS 3
model[0].register_full_backward_pre_hook(anything)  # CALLS 2
model[1].register_full_backward_hook(anything)  # CALLS 2
model[0].weight.register_hook(anything)  # CALLS 2
model[1].weight.register_post_accumulate_grad_hook(anything)  # CALLS 2
unused = torch.ones(1, requires_grad=True)
unused.register_hook(anything)  # CALLS 0
model.register_state_dict_pre_hook(anything)  # CALLS 2
model.register_state_dict_post_hook(anything)  # CALLS 2
model.register_load_state_dict_pre_hook(anything)  # CALLS 1
model.register_load_state_dict_post_hook(anything)  # CALLS 1
optimizer.register_step_post_hook(anything)  # CALLS 2
everywhere.register_module_forward_hook(anything)  # CALLS 9

for _ in range(2):
    y = model(torch.ones(2, 4, requires_grad=True))
    y.register_hook(anything)  # CALLS 2
    y.sum().backward()
    optimizer.step()
    first.remove()
model.state_dict()
model.load_state_dict(model.state_dict())
anything(model[0], (), None)
print(model(torch.ones(4)).tolist(), first.id)
