"""Under DataParallel, a post-accumulate hook sees its own rank's gradient, not the average."""

import multiprocessing
import os
import socket
import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import paddle


def run_rank(rank):
    os.environ.update(PADDLE_TRAINER_ID=str(rank), PADDLE_CURRENT_ENDPOINT=endpoints[rank])
    paddle.distributed.init_parallel_env()
    layer, seen = paddle.nn.Linear(1, 1, bias_attr=False), []
    layer.weight._register_backward_hook(lambda: seen.append(layer.weight.grad.item()))
    model = paddle.DataParallel(layer)
    model(paddle.to_tensor([[1.0 + 2 * rank]])).sum().backward()
    assert layer.weight.grad.item() == 2, "the gradients were not averaged at all"
    return seen[0]


with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
    endpoints = [f"127.0.0.1:{server.getsockname()[1]}" for server in (first, second)]
os.environ.update(PADDLE_TRAINERS_NUM="2", PADDLE_TRAINER_ENDPOINTS=",".join(endpoints))
os.environ.update(PADDLE_DISTRI_BACKEND="gloo", GLOO_SOCKET_IFNAME="lo")
with multiprocessing.get_context("fork").Pool(2) as pool:
    expected, actual = [2, 2], pool.map_async(run_rank, [0, 1], chunksize=1).get(timeout=200)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
