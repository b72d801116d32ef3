import paddle
from paddle import nn

paddle.seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
x = paddle.ones([3, 4])


def observe(*arguments):
    return None


for layer in model:
    layer.register_forward_pre_hook(observe)  # CALLS 9
    layer.register_forward_post_hook(observe, always_call=True)  # CALLS 9
for weight in model.parameters():
    weight.register_hook(observe)  # CALLS 12
for _ in range(3):
    observe(model, x)
    output = model(x)
    for _ in range(300):
        (output * 1).register_hook(lambda grad: None)  # CALLS 0
    output.register_hook(lambda grad: None)  # CALLS 3
    output = output.sum()
    output.backward()
print(float(output))
