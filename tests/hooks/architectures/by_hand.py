"""The reference: a twin of the network that has no hook, and calls the same functions by hand.

Each module's forward method is wrapped, and gradients pass through an operation with a hand-written gradient. So the
functions see what the module was given and returned, once for each call, and their results go to the next module.
"""

from architectures.kinds import changed
from hookmatrix_cell.crossing.reference import Point


def call_hooks_by_hand(build, net, places):
    method = build.fw.adapter.forward_method
    for module in build.modules(net).values():
        here = {place.kind.point: place for place in places.all if place.target is module}
        setattr(module, method, _wrapped(build, module, getattr(module, method), here))


def through(place, value, arguments):
    """What the hooks of a place make of a value. `arguments` gives a hook's arguments for the value so far."""
    for hook in place.hooks:
        result = hook(*arguments(value))
        if result is not None:
            value = result
    return value


def _wrapped(build, module, forward, here):
    def call(*args, **keywords):
        if Point.INPUT in here:
            args, keywords = _new_inputs(here[Point.INPUT], module, args, keywords)
        if Point.GRAD_INPUT in here or Point.GRAD_OUTPUT in here:
            return _with_gradient_hooks(build, module, forward, here, args, keywords)
        output = forward(*args, **keywords)
        if Point.OUTPUT not in here:
            return output
        if here[Point.OUTPUT].kind.with_keywords:
            return through(here[Point.OUTPUT], output, lambda output: (module, args, keywords, output))
        return through(here[Point.OUTPUT], output, lambda output: (module, args, output))

    return call


def _new_inputs(place, module, args, keywords):
    if place.kind.with_keywords:
        return through(place, (args, keywords), lambda both: (module, *both))
    return through(place, args, lambda args: (module, args)), keywords


def _with_gradient_hooks(build, module, forward, here, args, keywords):
    """Only the gradients of the first input and the first output are followed."""
    grad_outputs = []
    has_gradient = bool(args) and "float" in build.fw.dtype_of(args[0])

    def at_input(grad):
        return through(here[Point.GRAD_INPUT], (grad,), lambda grads: (module, grads, (grad_outputs[-1],)))[0]

    def at_output(grad):
        place = here.get(Point.GRAD_OUTPUT)
        if place and place.kind.on_tensor:
            grad = through(place, grad, lambda grad: (grad,))
        elif place:
            (grad,) = through(place, (grad,), lambda grads: (module, grads))
        grad_outputs.append(grad)
        if Point.GRAD_INPUT in here and not has_gradient:
            at_input(None)
        return grad

    if Point.GRAD_INPUT in here and has_gradient:
        args = changed(args, lambda x: build.parts.with_gradient(x, at_input))
    return changed(forward(*args, **keywords), lambda y: build.parts.with_gradient(y, at_output))
