"""The order in which hooks run."""

from hookmatrix_cell import hooks
from hookmatrix_cell.inputs import G, X
from hookmatrix_cell.marks import (
    at_backward_sites,
    at_every_site,
    at_forward_sites,
    compiled_too,
    in_every_mode,
    in_python_modes,
    not_in_sot,
)


@compiled_too
@at_every_site
def test_hooks_chain_in_registration_order(fw, site):
    """Each of three hooks receives the result of the one registered before it."""
    net, leaf = fw.model()
    for hook in (site.plus_one, site.doubled, site.minus_three):
        site.register(fw, leaf, hook)

    fw.expect(
        "results", [site.measure(fw, net) for _ in range(2)], [site.result(lambda value: 2 * (value + 1) - 3)] * 2
    )


@at_every_site
def test_two_hooks_both_run(fw, site):
    """A second hook joins the first; it does not take its place."""
    net, leaf = fw.model()
    site.register(fw, leaf, site.plus_one)
    site.register(fw, leaf, site.doubled)

    fw.expect("result", site.measure(fw, net), site.result(lambda value: 2 * (value + 1)))


@at_every_site
def test_many_hooks_keep_their_order(fw, site):
    """Twenty hooks all run, in the order of registration."""
    net, leaf = fw.model()
    order = []
    for number in range(20):
        site.register(fw, leaf, lambda *args, number=number: order.append(number))

    site.measure(fw, net)
    fw.expect("order", order, list(range(20)))


@at_every_site
def test_observer_keeps_an_earlier_replacement(fw, site):
    """A hook that returns nothing neither undoes the hook before it nor stops the one after it."""
    net, leaf = fw.model()
    spy, calls = fw.spy()
    for hook in (site.plus_one, spy, site.doubled, spy):
        site.register(fw, leaf, hook)

    fw.expect("result", site.measure(fw, net), site.result(lambda value: 2 * (value + 1)))
    fw.expect("calls", len(calls), 2)


@at_every_site
def test_one_function_registered_twice_runs_twice(fw, site):
    """Registrations count, not functions: each one runs, and each is removed on its own."""
    net, leaf = fw.model()
    site.register(fw, leaf, site.plus_one)
    site.register(fw, leaf, site.doubled)
    again = site.register(fw, leaf, site.plus_one)

    fw.expect("twice", site.measure(fw, net), site.result(lambda value: 2 * (value + 1) + 1))
    again.remove()
    fw.expect("once", site.measure(fw, net), site.result(lambda value: 2 * (value + 1)))


@in_every_mode
@at_forward_sites
def test_prepend_puts_a_forward_hook_first(fw, site):
    """A hook registered with `prepend` runs before the others, earlier prepended ones included."""
    net, leaf = fw.model()
    site.register(fw, leaf, site.minus_three)
    site.register(fw, leaf, site.doubled, prepend=True)
    site.register(fw, leaf, site.plus_one, prepend=True)

    fw.expect("output", fw.forward(net, X), site.result(lambda value: 2 * (value + 1) - 3))


@at_forward_sites
def test_prepend_leaves_the_others_in_order(fw, site):
    """Prepending moves one hook only, and the next ordinary hook still goes last."""
    net, leaf = fw.model()
    order = []
    for name, prepend in [("b", False), ("c", False), ("a", True), ("d", False)]:
        site.register(fw, leaf, lambda *args, name=name: order.append(name), prepend=prepend)

    fw.forward(net, X)
    fw.expect("order", order, ["a", "b", "c", "d"])


@in_python_modes
@at_backward_sites
def test_prepend_puts_a_backward_hook_first(fw, site):
    """Backward hooks and pre-hooks take `prepend` too."""
    net, leaf = fw.model()
    site.register(fw, leaf, site.doubled)
    site.register(fw, leaf, site.minus_three)
    site.register(fw, leaf, site.plus_one, prepend=True)

    fw.expect("input gradient", fw.backward(net, X).input, site.result(lambda value: 2 * (value + 1) - 3))


@in_python_modes
@not_in_sot
def test_parents_hooks_enclose_the_childs(fw):
    """The parent's pre-hook runs first and its forward hook last, with the child's two in between."""
    net, leaf = fw.model()
    spy, calls = fw.spy(net=net, leaf=leaf)
    for module in (leaf, net):
        fw.on_forward(module, spy)
        fw.on_forward_pre(module, spy)

    fw.forward(net, X)
    fw.expect("calls", calls, [("net", (X,)), ("leaf", (2 * X,)), ("leaf", (2 * X,), 6 * X), ("net", (X,), 30 * X)])


@in_python_modes
def test_childs_backward_hook_runs_before_the_parents(fw):
    """Backward hooks run as their input gradients become ready: the child's, then the parent's."""
    net, leaf = fw.model()
    spy, calls = fw.spy(net=net, leaf=leaf)
    fw.on_backward(net, spy)
    fw.on_backward(leaf, spy)

    fw.backward(net, X)
    fw.expect("calls", calls, [("leaf", (15 * G,), (5 * G,)), ("net", (30 * G,), (G,))])


@compiled_too
def test_backward_hook_sees_what_the_pre_hook_gave(fw):
    """The backward pre-hook runs first, and the backward hook receives its result as the output gradient."""

    def add_grad_output(module, grad_input, grad_output):
        return (grad_input[0] + grad_output[0],)

    net, leaf = fw.model()
    fw.on_backward(leaf, add_grad_output)
    fw.on_backward_pre(leaf, hooks.grad_output_plus_one)

    fw.expect("input gradient", fw.backward(net, X).input, 2 * (3 + 1) * (5 * G + 1))


@in_python_modes
def test_backward_hook_encloses_the_forward_hook(fw):
    """The output gradient is that of the output after forward hooks, as the caller had it."""
    net, leaf = fw.model()
    spy, calls = fw.spy(leaf=leaf)
    fw.on_backward(leaf, spy)
    fw.on_forward(leaf, hooks.output_doubled)

    fw.expect("input gradient", fw.backward(net, X).input, 60 * G)
    fw.expect("calls", calls, [("leaf", (30 * G,), (5 * G,))])


@in_python_modes
def test_backward_hook_excludes_the_pre_hook(fw):
    """The input gradient is that of the input after pre-hooks, as the module had it."""
    net, leaf = fw.model()
    spy, calls = fw.spy(leaf=leaf)
    fw.on_backward(leaf, spy)
    fw.on_forward_pre(leaf, hooks.input_doubled)

    fw.expect("input gradient", fw.backward(net, X).input, 60 * G)
    fw.expect("calls", calls, [("leaf", (15 * G,), (5 * G,))])


@in_python_modes
def test_tensor_hooks_enclose_module_hooks(fw):
    """A gradient meets the hook on a module's output, then the module's own, then the hook on its input."""
    leaf = fw.scale(3)
    fw.on_backward(leaf, hooks.grad_input_doubled)
    net = fw.chain(fw.scale(2), fw.tap(hooks.minus_three), leaf, fw.tap(hooks.plus_one), fw.scale(5))

    fw.expect("input gradient", fw.backward(net, X).input, 2 * (2 * 3 * (5 * G + 1) - 3))
