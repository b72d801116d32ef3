"""Exceptions in and around hooks, and results that a framework should refuse."""

import pytest

from hookmatrix_cell import Hook, hooks
from hookmatrix_cell.inputs import G, X, Y
from hookmatrix_cell.marks import at_backward_sites, at_every_site, at_forward_sites, compiled_too


def broken(*args, **kwargs):
    raise ValueError("planted in a module")


@at_every_site
def test_exception_in_a_hook_reaches_the_caller(fw, site):
    """The caller gets the hook's own exception, with its type and message."""
    net, leaf = fw.model()
    site.register(fw, leaf, hooks.fail)

    fw.expect_error("error", lambda: site.measure(fw, net), KeyError, "planted in a hook")


def test_exception_in_a_hook_on_an_intermediate_value(fw):
    """The backward pass fails with the hook's message."""
    net = fw.around(fw.tap(hooks.fail))

    fw.expect_error("error", lambda: fw.backward(net, X).input, saying="planted in a hook")


@compiled_too
def test_exception_in_a_hook_is_not_compiled_away(fw):
    """A forward hook that raises stops a compiled model too."""
    plain, _ = fw.model()
    relu = fw.relu()
    fw.on_forward(relu, hooks.fail)

    fw.expect_error("error", lambda: fw.forward(fw.around(relu), X), KeyError, "planted in a hook")
    fw.expect("another model", fw.forward(plain, X), 30 * X)


@at_forward_sites
def test_no_type_of_exception_is_swallowed_or_retried(fw, site):
    """Errors that a framework might mistake for its own come out unchanged, after one call of the hook."""
    errors = [TypeError, AttributeError, RuntimeError, ValueError, IndexError, AssertionError, NotImplementedError]
    raised = []

    def hook(*args):
        raised.append(error.__name__)
        raise error("planted in a hook")

    net, leaf = fw.model()
    site.register(fw, leaf, hook)

    for error in errors:
        fw.expect_error(error.__name__, lambda: fw.forward(net, X), error, "planted in a hook")
    fw.expect("calls", raised, [error.__name__ for error in errors])


@at_every_site
def test_hook_still_works_after_it_raised(fw, site):
    """An exception neither removes the hook nor leaves state behind that spoils the next call."""
    failures = [RuntimeError("planted in a hook")]

    def fail_once(*args):
        if failures:
            raise failures.pop()
        return site.plus_one(*args)

    net, leaf = fw.model()
    site.register(fw, leaf, fail_once)

    fw.expect_error("first call", lambda: site.measure(fw, net), saying="planted in a hook")
    fw.expect("second call", site.measure(fw, net), site.result(lambda value: value + 1))


def test_failing_backward_hook_does_not_reach_another_model(fw):
    """After a hook on a first layer has raised, a backward pass through an unrelated model works."""
    first_layer, (other, _) = fw.scale(3), fw.model()
    fw.on_backward(first_layer, hooks.fail)
    fw.on_forward(other, hooks.output_doubled)

    fw.expect_error(
        "error", lambda: fw.backward(first_layer, X, for_inputs=False).weights, KeyError, "planted in a hook"
    )
    fw.expect("input gradient", fw.backward(other, X).input, 60 * G)


def test_failing_pre_hook_stops_the_call(fw):
    """After a pre-hook raises, neither the module nor its forward hook runs."""
    spy, calls = fw.spy()
    leaf = fw.function(spy)
    fw.on_forward_pre(leaf, hooks.fail)
    fw.on_forward(leaf, spy)

    fw.expect_error("error", lambda: fw.forward(leaf, X), KeyError, "planted in a hook")
    fw.expect("calls", calls, [])


def test_failing_module_skips_ordinary_forward_hooks(fw):
    """When the module raises, its pre-hook has run and its forward hook does not."""
    leaf = fw.function(broken)
    spy, calls = fw.spy(leaf=leaf)
    fw.on_forward_pre(leaf, spy)
    fw.on_forward(leaf, spy)

    fw.expect_error("error", lambda: fw.forward(leaf, X), ValueError, "planted in a module")
    fw.expect("calls", calls, [("leaf", (X,))])


def test_always_call_hook_runs_when_the_module_raises(fw):
    """Only the hooks with `always_call` run, in order and with no output, and the error still comes out."""
    leaf = fw.variadic(broken)
    spy, calls = fw.spy(leaf=leaf)
    fw.on_forward(leaf, lambda *args: spy("ordinary"))
    fw.on_forward(leaf, spy, always_call=True)
    fw.on_forward(leaf, spy, always_call=True, with_kwargs=True)
    fw.on_forward(leaf, lambda *args: spy("removed"), always_call=True).remove()

    fw.expect_error("error", lambda: fw.forward(leaf, X, shift=Y), ValueError, "planted in a module")
    fw.expect("calls", calls, [("leaf", (X,), None), ("leaf", (X,), {"shift": Y}, None)])


def test_always_call_hook_runs_when_a_pre_hook_raises(fw):
    """`always_call` covers a failure before the module as well."""
    leaf = fw.scale(3)
    spy, calls = fw.spy(leaf=leaf)
    fw.on_forward_pre(leaf, hooks.fail)
    fw.on_forward(leaf, spy, always_call=True)

    fw.expect_error("error", lambda: fw.forward(leaf, X), KeyError, "planted in a hook")
    fw.expect("calls", calls, [("leaf", (X,), None)])


def test_always_call_hook_runs_once_when_another_hook_raises(fw):
    """One that ran before the failing hook is not repeated, and one after it still runs."""
    leaf = fw.scale(3)
    spy, calls = fw.spy()
    fw.on_forward(leaf, lambda module, args, output: spy("before", output), always_call=True)
    fw.on_forward(leaf, hooks.fail)
    fw.on_forward(leaf, lambda module, args, output: spy("after", output), always_call=True)

    fw.expect_error("error", lambda: fw.forward(leaf, X), KeyError, "planted in a hook")
    fw.expect("calls", calls, [("before", 3 * X), ("after", 3 * X)])


def test_always_call_hook_cannot_hide_the_first_error(fw):
    """Whether such a hook raises or returns a value, the module's error comes out and later ones still run."""
    leaf = fw.function(broken)
    spy, calls = fw.spy()
    fw.on_forward(leaf, lambda *args: spy("raises") or hooks.fail(), always_call=True)
    fw.on_forward(leaf, lambda module, args, output: spy("returns") or args[0], always_call=True)

    fw.expect_error("error", lambda: fw.forward(leaf, X), ValueError, "planted in a module")
    fw.expect("calls", calls, [["raises"], ["returns"]])


@compiled_too
def test_always_call_hook_is_ordinary_when_nothing_fails(fw):
    """Without an error it runs once, in its turn, and its result counts."""
    net, leaf = fw.model()
    fw.on_forward(leaf, hooks.output_plus_one, always_call=True)
    fw.on_forward(leaf, hooks.output_doubled)

    fw.expect("output", fw.forward(net, X), 10 * (6 * X + 1))


def test_pre_hook_with_kwargs_must_return_a_pair(fw):
    """Anything but `(args, kwargs)` or None is refused."""
    net, leaf = fw.model()
    fw.register(Hook.FORWARD_PRE, leaf, lambda module, args, kwargs: (args, kwargs, None), with_kwargs=True)

    fw.expect_error("error", lambda: fw.forward(net, X), RuntimeError, "(new_args, new_kwargs)")


@at_backward_sites
@pytest.mark.parametrize("count", [0, 2])
def test_wrong_number_of_gradients_is_refused(fw, site, count):
    """A hook on a module with one input and one output must return exactly one gradient."""
    lengths = [1, count]
    net, leaf = fw.model()
    site.register(fw, leaf, lambda *args: site.doubled(*args) * lengths.pop(0))

    fw.expect("one gradient", fw.backward(net, X).input, 60 * G)
    fw.expect_refusal("error", lambda: fw.backward(net, X).input, about=r"hook.*(number|size|length|count)")


def test_backward_hook_must_return_a_tuple(fw):
    """A bare tensor is refused, since it could be read as a sequence of gradients."""
    results = [lambda grad: (grad,), lambda grad: grad]
    net, leaf = fw.model()
    fw.on_backward(leaf, lambda module, grad_input, grad_output: results.pop(0)(grad_input[0] * 2.0))

    fw.expect("tuple", fw.backward(net, X).input, 60 * G)
    fw.expect_refusal("error", lambda: fw.backward(net, X).input, about=r"hook.*(number|size|tuple|sequence)")


@pytest.mark.parametrize("wrong", ["shape", "dtype", "type"])
def test_tensor_hook_must_return_a_like_tensor(fw, wrong):
    """A gradient of another shape or dtype, or something that is no tensor, is refused."""
    bad = {"shape": fw.tensor([1, 2, 3]), "dtype": fw.tensor(Y.astype("float16")), "type": "text"}[wrong]
    results = [fw.tensor(Y), bad]
    net = fw.chain(fw.function(lambda x: x * 3.0), fw.tap(lambda grad: results.pop(0)))

    fw.expect("like tensor", fw.backward(net, X).input, 3 * Y)
    about = {"shape": r"hook.*(size|shape)", "dtype": r"hook.*type|dtype.*hook", "type": r"return.*(str\b|Var)"}[wrong]
    fw.expect_refusal("error", lambda: fw.numpy(fw.backward(net, X).input), about=about)


def test_tensor_without_gradient_cannot_be_hooked(fw):
    """A hook that could never fire is refused when it is registered."""
    fw.expect_refusal("error", lambda: bool(fw.on_grad(fw.tensor(X), hooks.doubled)), about=r"hook.*gradient")
