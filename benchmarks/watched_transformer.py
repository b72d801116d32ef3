"""The program that the benchmark of `watch` runs: a decoder of width 256, with hooks on modules and tensors."""

import json
import sys
import time
from pathlib import Path

import torch
from torch import nn

WORDS, HEADS, LAYERS = 1000, 4, 4


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x, cache):
        q, k, v = self.qkv(self.attention_norm(x)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        if cache:
            k, v = torch.cat([cache["k"], k], 2), torch.cat([cache["v"], v], 2)
        attended = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=not cache)
        cache.update(k=k, v=v)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(self.mlp_norm(x))


class Decoder(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.embedding, self.head = nn.Embedding(WORDS, width), nn.Linear(width, WORDS)
        self.blocks = nn.ModuleList(Block(width) for _ in range(LAYERS))

    def forward(self, ids, caches):
        x = self.embedding(ids)
        for block, cache in zip(self.blocks, caches, strict=True):
            x = block(x, cache)
        return self.head(x)


def hook_the_gradient(module, args, output):
    if output.requires_grad:
        output.register_hook(lambda grad: grad.clamp(-1, 1))


def hooked_decoder(width):
    model = Decoder(width)
    for block in model.blocks:
        block.register_forward_hook(hook_the_gradient)
        block.mlp.register_forward_hook(lambda module, args, output: output * 0.9)
        block.out.register_full_backward_hook(lambda module, grad_input, grad_output: None)
    for weight in model.parameters():
        weight.register_hook(lambda grad: None)
    return model, torch.optim.SGD(model.parameters(), lr=0.01)


def train(model, optimizer, ids, steps):
    for _ in range(steps):
        with model.head.register_forward_pre_hook(lambda module, args: None):
            logits = model(ids, [{} for _ in model.blocks])
        nn.functional.cross_entropy(logits.flatten(0, 1), ids.flatten()).backward()
        optimizer.step()
        optimizer.zero_grad()


@torch.no_grad()
def generate(model, ids, tokens):
    caches = [{} for _ in model.blocks]
    for _ in range(tokens):
        ids = model(ids, caches)[:, -1:].argmax(2)


def seconds(work, *arguments):
    """The least of five runs, of which the first warms up."""
    times = []
    for _ in range(5):
        started = time.process_time()
        work(*arguments)
        times.append(time.process_time() - started)
    return min(times)


def most_blocks(model, optimizer, steps):
    """The peak of Python's allocations. The watcher forgets in batches, so their number goes up and down."""
    most = 0
    for _ in range(steps):
        train(model, optimizer, ids[:1, :2], 1)
        most = max(most, sys.getallocatedblocks())
    return most


torch.manual_seed(0)
ids = torch.randint(WORDS, (4, 64))
if sys.argv[1] == "time":
    model, optimizer = hooked_decoder(256)
    figures = {
        "training": seconds(train, model, optimizer, ids, 2),
        "generation of 4 sequences": seconds(generate, model, ids[:, :8], 32),
        "generation of 1 sequence": seconds(generate, model, ids[:1, :8], 32),
    }
else:
    model, optimizer = hooked_decoder(8)
    peaks = [most_blocks(model, optimizer, 250) for _ in range(5)]
    figures = {"blocks": peaks[-1] - peaks[1], "steps": 750}
Path(sys.argv[2]).write_text(json.dumps(figures))
