"""A hooked network against the eager run of its twin, which calls the hooks by hand."""

import contextlib

import numpy as np

from architectures.building import BATCH, Builder
from architectures.by_hand import call_hooks_by_hand, through
from architectures.kinds import FORWARD
from architectures.networks import first_of
from architectures.places import Places
from hookmatrix_cell.crossing.reference import Point
from hookmatrix_cell.protocol.modes import EAGER

USUAL_TOLERANCE = 1e-4
NARROW_TOLERANCE = 0.05


class Comparison:
    def __init__(self, fw, variant, kinds):
        self.fw = fw
        self.build = Builder(fw, variant)
        self.kinds = kinds
        is_forward = kinds[0].is_forward
        # Gradients must flow through what a forward hook returns. The plainest kind shows that well enough.
        is_trained = variant.phase == "training" and FORWARD in kinds and not fw.runs_saved_model
        self.differentiates = is_trained or not is_forward
        keeps_side_effects = fw.adapter.spec.mode(fw.mode).keeps_side_effects
        self.records_calls = fw.mode == EAGER or (is_forward and keeps_side_effects)
        self._places = {}
        """By the id of their network."""
        self._twins = []

    def expect_hooks_to_apply(self):
        self._expect_same(self._hooked, self._twin)

    def expect_removed_hooks_to_be_gone(self):
        """Both networks have run once before, which changes the statistics of a norm."""

        def after_removal(hooked):
            net = self._network()
            handles = self._places[id(net)].register() if hooked else []
            self._step(net, net)
            for handle in handles:
                handle.remove()
            return net

        self._expect_same(after_removal, lambda hooked: after_removal(False))

    def _expect_same(self, build, reference):
        tolerance = NARROW_TOLERANCE if self.build.dtype.endswith("16") else USUAL_TOLERANCE
        example = self.build.inputs()
        self.fw.expect_same_parts(build, self._step, *example, reference=reference, rtol=tolerance, atol=tolerance)

    def _network(self):
        net = self.build.network()
        self._places[id(net)] = Places(self.build, net, self.kinds, records_calls=self.records_calls)
        return net

    def _hooked(self, hooked):
        net = self._network()
        if hooked:
            self._places[id(net)].register()
        return net

    def _twin(self, hooked):
        net = self._network()
        if hooked:
            call_hooks_by_hand(self.build, net, self._places[id(net)])
            self._twins.append(net)
        return net

    def _step(self, call, net):
        """Run the network once, and cut the results into named parts."""
        places = self._places[id(net)]
        places.forget_calls()
        rows, gradients = run(self.build, call, net, differentiate=self.differentiates)

        parts = {}
        for place in places.all:
            if place.kind.point is not Point.GRAD_WEIGHT:
                parts[place.name] = [rows[place.sample], *(self._seen(place, call) for call in place.calls)]
                continue
            gradient = gradients.pop(place.target_name)
            if any(net is twin for twin in self._twins):
                gradient = through(place, gradient, lambda grad: (grad,))
            parts[place.name] = [self.build.array(gradient) / BATCH, *(seen / BATCH for (seen,) in place.calls)]
        parts["other samples"] = rows[len(places.all) :]
        parts["gradients of the weights"] = [self.build.array(gradient) / BATCH for gradient in gradients.values()]
        parts["order of the hooks"] = np.array(places.order, dtype=str)
        return parts

    def _seen(self, place, arguments):
        """What one call of the observing hook received, of the place's own sample."""
        if not place.kind.is_forward:
            arguments = [first_of(argument) for argument in arguments]
        numbers = []
        for value in _leaves(self.build.read(arguments)):
            if value is place.target:
                continue
            if not isinstance(value, np.ndarray):  # None, or another module
                numbers.append(value is None)
            elif len(value) == BATCH:
                numbers.extend(value[place.sample].flat)
            else:  # the state of an LSTM has the batch second
                numbers.extend(value[:, place.sample].flat)
        return np.array(numbers, "float32")


def run(build, call, net, *, differentiate):
    """A row for each sample, of the outputs and the input's gradient; and the gradient of each weight, by its name."""
    fw = build.fw
    x, tokens = build.inputs()
    concatenate = build.parts.concatenate

    def joined_outputs(x):
        first, second = call(x, tokens)
        return concatenate(first.reshape((BATCH, -1)), second.reshape((BATCH, -1)))

    if not differentiate:
        with fw.no_grad() if build.variant.phase == "no_grad" else contextlib.nullcontext():
            return build.array(joined_outputs(x)), {}

    weights = build.weights(net)
    seed = build.constant(np.cos(np.arange(BATCH * build.variant.network.OUTPUT_SIZE)).reshape(BATCH, -1))
    result = fw.adapter.backward(joined_outputs, [build.parts.leaf(x)], seed, list(weights.values()), True)
    rows = np.hstack([build.array(result.output), build.array(result.input).reshape(BATCH, -1)])
    return rows, dict(zip(weights, result.weights, strict=True))


def _leaves(value):
    if isinstance(value, tuple):
        return [leaf for member in value for leaf in _leaves(member)]
    return [value]
