import contextlib
import signal

import torch
from torch import nn


def ring(number, frame):
    raise TimeoutError


layer, x = nn.Identity(), torch.ones(1)
layer.register_forward_hook(lambda m, a, out: None)
for handler in (ring, signal.default_int_handler) * 20:
    signal.signal(signal.SIGALRM, handler)
    with contextlib.suppress(TimeoutError, KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.002)
        for _ in range(100_000):
            layer(x)
        print("a signal was lost")
layer.register_forward_pre_hook(lambda m, a: None)  # CALLS 1
layer(x)
