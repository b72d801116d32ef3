"""After an error, a global always_call hook is called without the keywords that it asked for."""

import contextlib
import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


class Failing(torch.nn.Module):
    def forward(self, fail):
        if fail:
            raise KeyError


def count_arguments(fail):
    module, counts = Failing(), []
    register = torch.nn.modules.module.register_module_forward_hook
    if "--workaround" in sys.argv:
        register = module.register_forward_hook
    handle = register(lambda *args: counts.append(len(args)), with_kwargs=True, always_call=True)
    with handle, contextlib.suppress(KeyError):
        module(fail=fail)
    return counts


assert count_arguments(fail=False) == [4], "wrong even without an error"
expected, actual = [4], count_arguments(fail=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
