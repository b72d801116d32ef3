"""Four architectures, written once for all frameworks.

A `Builder` gives each class the framework's base class, and makes the framework's own layers for it. Every network
takes a float tensor and integer tokens, and returns two tensors. The batch comes first in each tensor, and the last
dimension has the size WIDTH, so one hook fits every module.
"""

WIDTH = 4


def first_of(value):
    """The tensor that a module's input or output begins with."""
    if isinstance(value, dict):
        return value["hidden"]
    if isinstance(value, (tuple, list)):
        return value[0]
    return value


# Three ways to hold three modules and run them in a row. The fourth is the framework's own sequential container.


class InAttributes:
    def __init__(self, build, modules):
        super().__init__()
        self.first, self.second, self.third = modules

    def forward(self, x):
        return self.third(self.second(self.first(x)))


class InList:
    def __init__(self, build, modules):
        super().__init__()
        self.members = build.parts.List(modules)

    def forward(self, x):
        for member in self.members:
            x = member(x)
        return x


class InDict:
    def __init__(self, build, modules):
        super().__init__()
        self.members = build.parts.Dict(dict(zip(("first", "second", "third"), modules, strict=True)))

    def forward(self, x):
        return self.members["third"](self.members["second"](self.members["first"](x)))


class Residual:
    def __init__(self, build):
        super().__init__()
        self.branch = build.row(build.layer("convolution"), build.layer("group_norm"), build.layer("relu"))

    def forward(self, x):
        return x + self.branch(x)


class ResNet:
    """A residual convolutional net whose images are conditioned on labels."""

    OUTPUT_SIZE = WIDTH**2 + WIDTH**3

    def __init__(self, build):
        super().__init__()
        self.embedding = build.layer("embedding")
        self.stem = build.layer("convolution")
        self.norm = build.layer("batch_norm")
        self.trunk = build.row(build.module(Residual), build.layer("dropout"), build.layer("pool"))
        self.head = build.layer("linear")

    def forward(self, images, labels):
        x = self.stem(images + self.embedding(labels).unsqueeze(1))
        features = self.trunk(self.norm(x))
        return self.head(features.mean(1)), features


class CachedAttention:
    """One projection serves as keys and values, and the cache holds that of the earlier tokens."""

    def __init__(self, build):
        super().__init__()
        self.query = build.layer("linear")
        self.latent = build.layer("linear")
        self.concatenate = build.parts.concatenate
        self.attend = build.parts.attend

    def forward(self, x, cache):
        cache = self.concatenate(cache, self.latent(x))
        return self.attend(self.query(x), cache), cache


class DecoderBlock:
    def __init__(self, build):
        super().__init__()
        self.norm = build.layer("layer_norm")
        self.attention = build.module(CachedAttention)
        self.feed_forward = build.row(build.layer("linear"), build.layer("gelu"), build.layer("dropout"))

    def forward(self, x, cache):
        attended, cache = self.attention(self.norm(x), cache=cache)
        x = x + attended
        return x + self.feed_forward(x), cache


class Transformer:
    """A decoder with a cache, whose head shares the weight of its embedding."""

    OUTPUT_SIZE = 3 * WIDTH**2

    def __init__(self, build):
        super().__init__()
        self.embedding = build.layer("embedding")
        self.blocks = build.parts.List([build.module(DecoderBlock)])
        self.head = build.layer("linear")
        self.head.weight = build.parts.own_weights(self.embedding)[0]

    def forward(self, cache, tokens):
        hidden, cache = self.blocks[0](self.embedding(tokens), cache)
        return self.head(hidden), cache


class Recurrent:
    """An LSTM encodes the tokens. A GRU cell, which is called once for each step, decodes them."""

    OUTPUT_SIZE = WIDTH + WIDTH**2

    def __init__(self, build):
        super().__init__()
        self.embedding = build.layer("embedding")
        self.encoder = build.layer("lstm")
        self.cell = build.layer("gru_cell")
        self.head = build.row(build.layer("linear"), build.layer("tanh"), build.layer("identity"))

    def forward(self, features, tokens):
        encoded = self.encoder(features + self.embedding(tokens))[0]
        state = encoded[:, 3]
        for step in range(2):
            state = first_of(self.cell(encoded[:, step], state))
        return self.head(state), encoded


class RecurrentCell:
    """A GRU cell alone. Dynamo refuses an LSTM, and in eval some LSTMs cannot be differentiated."""

    OUTPUT_SIZE = 2 * WIDTH

    def __init__(self, build):
        super().__init__()
        self.embedding = build.layer("embedding")
        self.cell = build.layer("gru_cell")
        self.head = build.row(build.layer("linear"), build.layer("tanh"), build.layer("identity"))

    def forward(self, features, tokens):
        x = features + self.embedding(tokens)
        # No loop: Dynamo compiles nothing of a function if a backward hook breaks its graph inside one.
        state = first_of(self.cell(x[:, 0], x[:, 3]))
        state = first_of(self.cell(x[:, 1], state))
        return self.head(state), state


class BalanceLoss:
    """For each sequence and each expert, the square of the expert's load."""

    def __init__(self, build):
        super().__init__()

    def forward(self, gates):
        load = gates.mean(1)
        return load * load


class Mixture:
    """Every token goes to every expert: a choice among them could turn on a rounding error."""

    def __init__(self, build):
        super().__init__()
        self.router = build.layer("linear")
        self.softmax = build.layer("softmax")
        self.experts = build.row(build.layer("linear"), build.layer("gelu"), build.layer("linear"))
        self.frozen_expert = build.frozen(build.layer("linear"))
        self.balance = build.module(BalanceLoss)

    def forward(self, x):
        gates = self.softmax(self.router(x))
        hidden = gates[:, :, :1] * self.experts(x) + gates[:, :, 1:2] * self.frozen_expert(x)
        return {"hidden": hidden, "loss": self.balance(gates=gates)}


class MixtureOfExperts:
    """The framework's own attention, then experts with an auxiliary loss."""

    OUTPUT_SIZE = WIDTH**2 + WIDTH

    def __init__(self, build):
        super().__init__()
        self.embedding = build.layer("embedding")
        self.attention = build.layer("attention")
        self.mixture = build.module(Mixture)
        self.last_layer = self.mixture  # one module under two names

    def forward(self, features, tokens):
        x = features + self.embedding(tokens)
        x = x + first_of(self.attention(x, features, features))
        result = self.last_layer(x)
        return x + result["hidden"], result["loss"]
