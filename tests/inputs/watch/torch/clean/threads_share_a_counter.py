import sys
import threading

import torch
from torch import nn


def main():
    count = 0
    lock = threading.Lock()

    def hook(module, args, output):
        nonlocal count
        with lock:
            count += 1

    def work():
        for _ in range(300):
            layer(x)

    layer, x = nn.Identity(), torch.ones(1)
    layer.register_forward_hook(hook)  # CALLS 1200
    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    print(count)


sys.setswitchinterval(1e-6)
main()
