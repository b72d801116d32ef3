"""Under DistributedDataParallel, a post-accumulate hook sees its own rank's gradient, not the average."""

import multiprocessing
import os
import sys
import tempfile

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


def run_rank(rank, folder, results):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    layer, seen = torch.nn.Linear(1, 1, bias=False), []
    layer.weight.register_post_accumulate_grad_hook(lambda weight: seen.append(weight.grad.item()))
    model = torch.nn.parallel.DistributedDataParallel(layer)
    model(torch.tensor([1.0 + 2 * rank])).backward()
    assert layer.weight.grad.item() == 2, "the gradients were not averaged at all"
    results.put(seen[0])
    torch.distributed.barrier()


results = multiprocessing.SimpleQueue()
with tempfile.TemporaryDirectory() as folder:
    torch.multiprocessing.start_processes(run_rank, (folder, results), nprocs=2, start_method="fork")
expected, actual = [2, 2], sorted([results.get(), results.get()])
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
