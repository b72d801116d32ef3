"""A place is one module or weight, and one kind of hook. Its hooks change one sample of the batch, and no other.

So one run shows which places went wrong, even in a graph that keeps no Python side effect. No change piles on top of
another, and each can be large enough to show in bfloat16.

A place has one hook that adds and one that multiplies. The sample changes if either is lost, runs twice or runs out of
order. Where the mode keeps Python's side effects, a third hook between them only observes.
"""

import dataclasses
from typing import Any

import numpy as np

from architectures.building import BATCH, PHASES
from architectures.kinds import Kind
from architectures.networks import WIDTH
from hookmatrix_cell.crossing.reference import Point

# A norm would cancel a shift that is the same for all features, and a factor that is positive.
SHIFT = np.array([1.0, -0.5, 0.75, -1.25])
FACTOR = -1.5
# No framework shows a backward hook what is in a dict, or what was passed by keyword.
WITHOUT_BACKWARD_HOOKS = ("mixture", "mixture.balance")


@dataclasses.dataclass(frozen=True)
class Place:
    kind: Kind
    target_name: str
    target: Any
    sample: int
    hooks: list
    """In the order in which they must run."""
    calls: list
    """The arguments of each call of the observing hook."""

    @property
    def name(self):
        return f"{self.target_name}: {self.kind.name}"


class Places:
    """The places of one network, for some kinds of hook."""

    def __init__(self, build, net, kinds, *, records_calls):
        self.build = build
        self.records_calls = records_calls
        self.all = []
        self.order = []
        """The name of each place in the forward pass, as its hooks run."""
        for kind in kinds:
            for name, target in self._targets(net, kind).items():
                self._add(kind, name, target)

    def register(self):
        """Give the hooks to the framework, and return their handles."""
        handles = []
        for place in self.all:
            hooks = place.hooks[::-1] if place.kind.prepends else place.hooks
            handles += [place.kind.register(self.build.fw, place.target, hook) for hook in hooks]
        return handles

    def forget_calls(self):
        self.order.clear()
        for place in self.all:
            place.calls.clear()

    def _targets(self, net, kind):
        build = self.build
        if kind.point is Point.GRAD_WEIGHT:
            return build.weights(net)
        targets = {}
        for name, module in build.modules(net).items():
            if kind.shared_hook and not build.is_simple_layer(module):
                continue
            if name in WITHOUT_BACKWARD_HOOKS and not (kind.is_forward or kind.on_tensor):
                continue
            # Other cases record each of these differences. Here it would only cost a second compilation.
            if not build.parts.is_known_to_differ(kind, name, build.fw.mode):
                targets[name] = module
        return targets

    def _add(self, kind, name, target):
        sample = len(self.all)
        if kind.shared_hook:
            self.all.append(Place(kind, name, target, sample, [kind.shared_hook], []))
            return
        takes_tokens = name == "embedding"
        if kind.point is Point.GRAD_WEIGHT:
            add, multiply = _changes_of_a_weight_gradient()
        elif kind.point is Point.INPUT and takes_tokens:
            add, multiply = _changes_of_tokens(self.build, sample)
        elif kind.point is Point.GRAD_INPUT and takes_tokens:  # they have no gradient to change
            add = multiply = _unchanged
        else:
            add, multiply = _changes_of_a_sample(self.build, sample)

        calls = []
        observe = self._observer(f"{name}: {kind.name}", kind, calls)
        if self.build.parts.ONE_HOOK_OF_A_KIND:
            bodies = [kind.make(multiply)]
            if self.records_calls:
                bodies = [_one_after_the_other(observe, *bodies)]
        elif self.records_calls:
            bodies = [kind.make(add), observe, kind.make(multiply)]
        else:
            bodies = [kind.make(add), kind.make(multiply)]

        # Each hook takes the next form. Each phase starts with another, so every form meets every layer.
        forms = self.build.parts.FORMS
        start = sample + PHASES.index(self.build.variant.phase)
        hooks = [forms[(start + number) % len(forms)](body) for number, body in enumerate(bodies)]
        self.all.append(Place(kind, name, target, sample, hooks, calls))

    def _observer(self, name, kind, calls):
        order = self.order
        read = self.build.read

        def keep(*args):
            order.append(name)
            calls.append(args)

        def copy(*args):  # a framework may reuse the memory of a gradient
            calls.append(read(args))

        return keep if kind.is_forward else copy


def _one_after_the_other(first, second):
    def both(*args):
        first(*args)
        return second(*args)

    return both


def _unchanged(x):
    return x


def _changes_of_a_sample(build, sample):
    shift = np.zeros((BATCH, WIDTH))
    shift[sample] = SHIFT
    factor = np.ones((BATCH, WIDTH))
    factor[sample] = FACTOR
    # One tensor for each number of dimensions, so that a hook is a single operation.
    shapes = [(BATCH, WIDTH), (BATCH, 1, WIDTH), (BATCH, 1, 1, WIDTH)]
    shifts = tuple(build.constant(shift.reshape(shape)) for shape in shapes)
    factors = tuple(build.constant(factor.reshape(shape)) for shape in shapes)

    plus, times = build.parts.add, build.parts.multiply

    def add(x):
        return plus(x, shifts[x.ndim - 2])

    def multiply(x):
        return times(x, factors[x.ndim - 2])

    return add, multiply


def _changes_of_tokens(build, sample):
    chosen = (np.arange(BATCH) == sample).reshape(BATCH, 1)
    shift = build.fw.tensor(np.where(chosen, 1, 0).astype("int32"))
    factor = build.fw.tensor(np.where(chosen, 3, 1).astype("int32"))

    plus, times = build.parts.add, build.parts.multiply

    def add(tokens):
        return plus(tokens, shift) % WIDTH

    def multiply(tokens):
        return times(tokens, factor) % WIDTH

    return add, multiply


def _changes_of_a_weight_gradient():
    """A weight's gradient has no samples, but is a result of its own."""

    def add(grad):
        return grad + 8.0

    def multiply(grad):
        return grad * FACTOR

    return add, multiply
