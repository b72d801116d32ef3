"""Hooks on modules that are called with keyword arguments."""

from hookmatrix_cell import Hook, hooks
from hookmatrix_cell.inputs import X, Y
from hookmatrix_cell.marks import compiled_too, in_every_mode, in_python_modes, not_in_sot


def shifted(x, other=0.0):
    return x * 3.0 + other


def call_with_keyword(child, x):
    return child(x, other=x * 7.0)


@compiled_too
def test_plain_forward_hook_keeps_its_signature(fw):
    """A keyword in the call does not change what a plain forward hook receives."""
    leaf = fw.binary(shifted)
    fw.on_forward(leaf, hooks.output_plus_input)

    fw.expect("output", fw.forward(fw.parent(call_with_keyword, leaf), X), 11 * X)


@compiled_too
def test_plain_pre_hook_keeps_its_signature(fw):
    """A plain pre-hook sees only the positional inputs, and the keywords still reach the module."""
    leaf = fw.binary(shifted)
    fw.on_forward_pre(leaf, hooks.input_plus_one)

    fw.expect("output", fw.forward(fw.parent(call_with_keyword, leaf), X), 3 * (X + 1) + 7 * X)


@in_python_modes
@not_in_sot
def test_plain_hooks_are_not_shown_keywords(fw):
    """Observing hooks fire once on a call with keywords, which reach the module and not the hooks."""
    leaf = fw.variadic(shifted)
    spy, calls = fw.spy(leaf=leaf)
    fw.on_forward_pre(leaf, spy)
    fw.on_forward(leaf, spy)

    fw.expect("output", fw.forward(leaf, X, other=Y), 3 * X + Y)
    fw.expect("calls", calls, [("leaf", (X,)), ("leaf", (X,), 3 * X + Y)])


@in_python_modes
def test_forward_hook_replaces_the_output_of_a_call_with_keywords(fw):
    """A forward hook's result counts when every argument was given by keyword."""
    leaf = fw.variadic(shifted)
    fw.on_forward(leaf, lambda module, args, output, *rest: output + 1.0)

    fw.expect("output", fw.forward(leaf, x=X, other=Y), 3 * X + Y + 1)


def test_pre_hook_that_is_shown_keywords_can_replace_them(fw):
    """A pre-hook that receives the keywords, by whatever option, can change one and drop another."""

    def replace(module, args, kwargs):
        return (args[0] + 1.0,), {"other": kwargs["other"] * 2.0}

    leaf = fw.variadic(shifted)
    fw.register(Hook.FORWARD_PRE, leaf, replace, **fw.adapter.keyword_options)

    fw.expect("output", fw.forward(leaf, X, other=Y, unwanted=1), 3 * (X + 1) + 2 * Y)


@in_python_modes
@not_in_sot
def test_hooks_with_kwargs_receive_them(fw):
    """With `with_kwargs`, the keywords come after the inputs, as an empty dict if there are none."""
    leaf = fw.variadic(shifted)
    spy, calls = fw.spy(leaf=leaf)
    fw.on_forward_pre(leaf, spy, with_kwargs=True)
    fw.on_forward(leaf, spy, with_kwargs=True)

    fw.expect("outputs", [fw.forward(leaf, X, other=Y), fw.forward(leaf, X)], [3 * X + Y, 3 * X])
    with_keyword = [("leaf", (X,), {"other": Y}), ("leaf", (X,), {"other": Y}, 3 * X + Y)]
    fw.expect("calls", calls, [*with_keyword, ("leaf", (X,), {}), ("leaf", (X,), {}, 3 * X)])


@compiled_too
def test_pre_hook_with_kwargs_replaces_both(fw):
    """A pre-hook with `with_kwargs` replaces inputs and keywords, and the forward hook sees the new keywords."""

    def change_both(module, args, kwargs):
        return (args[0] + 1.0,), {"other": kwargs["other"] * 2.0}

    def add_keyword(module, args, kwargs, output):
        return output + kwargs["other"]

    leaf = fw.binary(shifted)
    fw.on_forward_pre(leaf, change_both, with_kwargs=True)
    fw.on_forward(leaf, add_keyword, with_kwargs=True)

    fw.expect("output", fw.forward(fw.parent(call_with_keyword, leaf), X), 3 * (X + 1) + 28 * X)


@in_python_modes
@not_in_sot
def test_pre_hook_with_kwargs_can_drop_a_keyword(fw):
    """The returned keywords replace the caller's; they are not merged into them."""
    leaf = fw.variadic(shifted)
    fw.on_forward_pre(leaf, lambda module, args, kwargs: (args, {}), with_kwargs=True)

    fw.expect("output", fw.forward(leaf, X, other=Y), 3 * X)


@in_python_modes
@not_in_sot
def test_pre_hook_may_edit_keywords_in_place(fw):
    """The dict that a pre-hook receives is the one that the module is called with."""
    leaf = fw.variadic(shifted)
    fw.on_forward_pre(leaf, lambda module, args, kwargs: kwargs.update(other=kwargs["other"] * 2.0), with_kwargs=True)

    fw.expect("output", fw.forward(leaf, X, other=Y), 3 * X + 2 * Y)


@in_every_mode
def test_hooks_with_and_without_kwargs_mix(fw):
    """`with_kwargs` belongs to one hook: its neighbours keep the plain signature and their places."""

    def input_doubled(module, args, kwargs):
        return (args[0] * 2.0,), kwargs

    def output_doubled(module, args, kwargs, output):
        return output * 2.0

    net, leaf = fw.model()
    fw.on_forward_pre(leaf, hooks.input_plus_one)
    fw.on_forward_pre(leaf, input_doubled, with_kwargs=True)
    fw.on_forward_pre(leaf, hooks.input_minus_three)
    fw.on_forward(leaf, hooks.output_plus_one)
    fw.on_forward(leaf, output_doubled, with_kwargs=True)
    fw.on_forward(leaf, hooks.output_minus_three)

    fw.expect("output", fw.forward(net, X), 5 * (2 * (3 * (2 * (2 * X + 1) - 3) + 1) - 3))


def test_hooks_with_options_can_be_removed(fw):
    """Removing a hook that has options takes it away, and leaves another hook's options in force."""
    leaf = fw.variadic(shifted)
    spy, calls = fw.spy(leaf=leaf)
    removed = [
        fw.on_forward_pre(leaf, spy, with_kwargs=True),
        fw.on_forward(leaf, spy, with_kwargs=True, always_call=True, prepend=True),
    ]
    fw.on_forward_pre(leaf, spy, with_kwargs=True)
    fw.on_forward(leaf, spy, with_kwargs=True)
    for handle in removed:
        handle.remove()

    fw.forward(leaf, X, other=Y)
    fw.expect("calls", calls, [("leaf", (X,), {"other": Y}), ("leaf", (X,), {"other": Y}, 3 * X + Y)])
