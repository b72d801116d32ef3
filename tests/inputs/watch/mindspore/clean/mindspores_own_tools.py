from mindspore import nn, ops


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.first = nn.Dense(4, 8, weight_init="ones", bias_init="zeros")
        self.relu = nn.ReLU()
        self.last = nn.Dense(8, 2, weight_init="ones", bias_init="zeros")

    def construct(self, x):
        return self.last(self.relu(self.first(x)))


model = Net()
x = ops.ones((3, 4))
seen = []
model.relu.register_forward_hook(lambda m, a, out: seen.append(1))  # CALLS 3
model.last.register_backward_hook(lambda m, grad_input, grad_output: None)  # CALLS 2
model.register_state_dict_pre_hook(lambda *arguments: None)  # CALLS 1
model.register_load_state_dict_post_hook(lambda *arguments: None)  # CALLS 1
nn.cell.register_cell_buffer_registration_hook(lambda *arguments: None)  # CALLS 1
step = nn.TrainOneStepCell(nn.WithLossCell(model, nn.MSELoss()), nn.SGD(model.trainable_params(), 0.001))
print([float(step(x, ops.ones((3, 2)))) for _ in range(2)])
model.load_state_dict(model.state_dict())
model.register_buffer("scale", x)
print(model(x).sum(), len(seen))
