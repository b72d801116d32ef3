import tempfile

import paddle
from paddle import nn

paddle.seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
x = paddle.ones([3, 4])
model.register_forward_post_hook(lambda m, a, out: out + 1)
model[0].register_forward_post_hook(lambda m, a, out: out * 2)
with tempfile.TemporaryDirectory() as folder:
    paddle.jit.save(model, f"{folder}/model", input_spec=[x])
    print(float(paddle.jit.load(f"{folder}/model")(x).sum()), float(model(x).sum()))
