import paddle
from paddle import nn

paddle.seed(0)
layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0)
model = nn.Sequential(layer, nn.Flatten(), nn.Linear(16, 1))
x = paddle.ones([4, 2, 8])
seen = []
layer.self_attn.out_proj.register_forward_post_hook(lambda m, a, out: seen.append(1))  # CALLS 4
model.register_state_dict_hook(lambda state: None)
paddle.summary(model, input=x)
trainer = paddle.Model(model)
trainer.prepare(paddle.optimizer.SGD(0.1, parameters=model.parameters()), nn.MSELoss())
trainer.fit(paddle.io.TensorDataset([x, paddle.ones([4, 1])]), batch_size=2, verbose=0, shuffle=False)
print(float(model(x).sum()), len(seen), len(model.state_dict()))
