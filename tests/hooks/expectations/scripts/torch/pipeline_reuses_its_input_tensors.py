"""A pipeline stage receives into the same tensors in each step, so hooks on its input pile up."""

import multiprocessing
import os
import sys
import tempfile

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe


def hook_input(module, args):
    x = args[0].clone() if "--workaround" in sys.argv else args[0]
    if x.requires_grad:
        x.register_hook(lambda grad: calls.append(1))
    return x


def run_rank(rank, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    layer = torch.nn.Linear(1, 1)
    layer.register_forward_pre_hook(hook_input)
    schedule = ScheduleGPipe(PipelineStage(layer, rank, 2, torch.device("cpu")), 2, loss_fn=torch.nn.MSELoss())
    for _ in range(3):
        calls.clear()
        schedule.step(torch.ones(2, 1), target=torch.ones(2, 1))
    counts[rank] = len(calls)


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
calls, counts = [], multiprocessing.Array("i", 2)
with tempfile.TemporaryDirectory() as folder:
    torch.multiprocessing.start_processes(run_rank, (folder,), nprocs=2, start_method="fork")
expected, actual = 2, counts[1]  # in the last step, one call for each of two micro-batches
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
