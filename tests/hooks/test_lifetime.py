"""Removing hooks, adding them late, and copying hooked modules."""

import copy
import gc
import pickle
import weakref

import pytest

from hookmatrix_cell import controls, hooks
from hookmatrix_cell.inputs import G, X
from hookmatrix_cell.marks import (
    at_every_site,
    at_forward_sites,
    at_module_sites,
    compiled_too,
    in_python_modes,
    needs,
    not_in_sot,
)


def plus_one(value):
    return value + 1


@compiled_too
@at_every_site
def test_removed_hook_stops_firing(fw, site):
    """A hook that is removed after the first call, and so after compilation, no longer applies."""
    net, leaf = fw.model()
    handle = site.register(fw, leaf, site.plus_one)

    fw.expect("hooked", site.measure(fw, net), site.result(plus_one))
    handle.remove()
    fw.expect("removed", site.measure(fw, net), site.result())


@compiled_too
@at_every_site
def test_hook_added_after_the_first_call_applies(fw, site):
    """A child's first hook applies although the model has already run, and so been compiled, without it."""
    net, leaf = fw.model()

    fw.expect("unhooked", site.measure(fw, net), site.result())
    site.register(fw, leaf, site.plus_one)
    fw.expect("hooked", site.measure(fw, net), site.result(plus_one))


@compiled_too
@at_forward_sites
def test_second_hook_added_after_the_first_call_applies(fw, site):
    """A hook that joins another after the first call applies from then on."""
    net, leaf = fw.model()
    site.register(fw, leaf, site.plus_one)

    fw.expect("one", site.measure(fw, net), site.result(plus_one))
    site.register(fw, leaf, site.doubled)
    fw.expect("two", site.measure(fw, net), site.result(lambda value: 2 * (value + 1)))


@compiled_too
def test_root_hook_added_after_the_first_call_applies(fw):
    """The outermost module can be hooked after it has run."""
    net, _ = fw.model()

    fw.expect("unhooked", fw.forward(net, X), 30 * X)
    fw.on_forward(net, hooks.output_plus_one)
    fw.expect("hooked", fw.forward(net, X), 30 * X + 1)


@compiled_too
def test_hooked_instance_after_an_unhooked_one(fw):
    """A hooked model does not run the graph that was compiled for an unhooked model like it, nor the reverse."""
    (plain, _), (hooked, leaf), (later, _) = fw.model(), fw.model(), fw.model()
    fw.on_forward(leaf, hooks.output_plus_one)

    fw.expect("unhooked", fw.forward(plain, X), 30 * X)
    fw.expect("hooked", fw.forward(hooked, X), 5 * (6 * X + 1))
    fw.expect("unhooked again", fw.forward(later, X), 30 * X)


@compiled_too
def test_hook_swapped_for_another_between_calls(fw):
    """Removing one hook and adding another is noticed, though the number of hooks stays the same."""
    net, leaf = fw.model()
    handle = fw.on_forward(leaf, hooks.output_plus_one)

    fw.expect("first", fw.forward(net, X), 5 * (6 * X + 1))
    handle.remove()
    fw.on_forward(leaf, hooks.output_doubled)
    fw.expect("second", fw.forward(net, X), 60 * X)


@at_every_site
def test_removal_takes_only_its_own_hook(fw, site):
    """Removing the middle, the first or the last of several hooks leaves the rest, in order."""
    net, leaf = fw.model()
    order = []
    handles = {name: site.register(fw, leaf, lambda *args, name=name: order.append(name)) for name in "abcde"}

    for removed, left in [("c", "abde"), ("a", "bde"), ("e", "bd")]:
        handles[removed].remove()
        order.clear()
        site.measure(fw, net)
        fw.expect(f"without {removed}", "".join(order), left)


@at_every_site
def test_removing_twice_is_harmless(fw, site):
    """A second `remove()` raises nothing, and leaves the next hook to be registered in place."""
    net, leaf = fw.model()
    handle = site.register(fw, leaf, site.doubled)
    fw.expect("first hook", site.measure(fw, net), site.result(lambda value: 2 * value))
    handle.remove()
    handle.remove()
    site.register(fw, leaf, site.plus_one)

    fw.expect("next hook", site.measure(fw, net), site.result(plus_one))
    handle.remove()
    fw.expect("old handle used again", site.measure(fw, net), site.result(plus_one))


@at_every_site
def test_hook_registered_after_a_removal_goes_last(fw, site):
    """A new hook takes neither the place of a removed one nor that of one that remains."""
    net, leaf = fw.model()
    handle = site.register(fw, leaf, site.minus_three)
    site.register(fw, leaf, site.plus_one)
    handle.remove()
    site.register(fw, leaf, site.doubled)

    fw.expect("result", site.measure(fw, net), site.result(lambda value: 2 * (value + 1)))


@at_every_site
def test_handle_as_a_context_removes_its_hook(fw, site):
    """A hook applies inside `with handle:` and is gone after it, also if an exception ended the block."""
    net, leaf = fw.model()

    def run_then_fail():
        with site.register(fw, leaf, site.plus_one).context():
            fw.expect("inside", site.measure(fw, net), site.result(plus_one))
            hooks.fail()

    fw.expect_error("error", run_then_fail, KeyError, "planted in a hook")
    fw.expect("afterwards", site.measure(fw, net), site.result())


@in_python_modes
def test_removal_leaves_forward_hooks_of_the_other_kind(fw):
    """Removing a pre-hook leaves the forward hook, and the reverse."""
    net, leaf = fw.model()
    before, after = fw.on_forward_pre(leaf, hooks.input_plus_one), fw.on_forward(leaf, hooks.output_doubled)

    fw.expect("both", fw.forward(net, X), 30 * (2 * X + 1))
    before.remove()
    fw.expect("forward hook", fw.forward(net, X), 60 * X)
    fw.on_forward_pre(leaf, hooks.input_minus_three)
    after.remove()
    fw.expect("pre-hook", fw.forward(net, X), 15 * (2 * X - 3))


@in_python_modes
def test_removal_leaves_hooks_of_the_other_direction(fw):
    """Removing a forward hook leaves the backward hook, and the reverse."""
    net, leaf = fw.model()
    forward, backward = fw.on_forward(leaf, hooks.output_doubled), fw.on_backward(leaf, hooks.grad_input_plus_one)

    fw.expect("both", fw.backward(net, X).input, 2 * (30 * G + 1))
    forward.remove()
    fw.expect("backward hook", fw.backward(net, X).input, 2 * (15 * G + 1))
    fw.on_forward(leaf, hooks.output_doubled)
    backward.remove()
    fw.expect("forward hook", fw.backward(net, X).input, 60 * G)


@at_every_site
def test_lone_hook_may_remove_itself(fw, site):
    """A hook that removes itself applies to that call and to no later one."""

    def once(*args):
        handle.remove()
        return site.plus_one(*args)

    net, leaf = fw.model()
    handle = site.register(fw, leaf, once)

    fw.expect("first call", site.measure(fw, net), site.result(plus_one))
    fw.expect("second call", site.measure(fw, net), site.result())


@in_python_modes
@not_in_sot
@at_module_sites
def test_hook_may_remove_itself_before_another(fw, site):
    """When the first of two hooks removes itself, the second still runs."""

    def once(*args):
        handle.remove()
        return site.plus_one(*args)

    net, leaf = fw.model()
    handle = site.register(fw, leaf, once)
    site.register(fw, leaf, site.doubled)

    fw.expect("first call", site.measure(fw, net), site.result(lambda value: 2 * (value + 1)))
    fw.expect("second call", site.measure(fw, net), site.result(lambda value: 2 * value))


@in_python_modes
@not_in_sot
@at_forward_sites
def test_hook_removed_by_another_goes_from_the_next_call(fw, site):
    """The hooks of a call are fixed when they begin to run."""

    def remove_next(*args):
        handle.remove()
        return site.plus_one(*args)

    net, leaf = fw.model()
    site.register(fw, leaf, remove_next)
    handle = site.register(fw, leaf, site.doubled)

    fw.expect("first call", site.measure(fw, net), site.result(lambda value: 2 * (value + 1)))
    fw.expect("second call", site.measure(fw, net), site.result(plus_one))


@in_python_modes
@not_in_sot
def test_pre_hook_may_add_a_forward_hook(fw):
    """A forward hook that a pre-hook registers applies to that same call."""
    net, leaf = fw.model()

    def add_hook(module, args):
        fw.on_forward(module, hooks.output_plus_one)

    fw.on_forward_pre(leaf, add_hook)

    fw.expect("output", fw.forward(net, X), 5 * (6 * X + 1))


@at_every_site
@pytest.mark.usefixtures("short_collections")
def test_hook_outlives_its_handle(fw, site):
    """Dropping the handle and the last reference to the function does not remove a hook."""
    net, leaf = fw.model()
    site.register(fw, leaf, lambda *args: site.plus_one(*args))
    gc.collect()

    fw.expect("result", site.measure(fw, net), site.result(plus_one))


@at_every_site
@pytest.mark.usefixtures("short_collections")
def test_removed_hook_is_released(fw, site):
    """Once a hook is removed and its handle dropped, the framework keeps no reference to it."""

    def hook(*args):
        return site.plus_one(*args)

    net, leaf = fw.model()
    handle, reference = site.register(fw, leaf, hook), weakref.ref(hook)
    fw.expect("result", site.measure(fw, net), site.result(plus_one))

    handle.remove()
    del hook, handle
    gc.collect()
    fw.expect("released", reference() is None, True)


@at_module_sites
@pytest.mark.usefixtures("short_collections")
def test_hooked_module_is_released(fw, site):
    """Hooks do not keep a module alive once its owner drops it."""
    net, leaf = fw.model()
    site.register(fw, leaf, site.plus_one)
    fw.expect("result", site.measure(fw, net), site.result(plus_one))

    reference = weakref.ref(leaf)
    del net, leaf
    gc.collect()
    fw.expect("released", reference() is None, True)


@pytest.mark.usefixtures("short_collections")
def test_forward_hooks_do_not_keep_values_alive(fw):
    """After a call, nothing holds on to what the hooks received or returned."""

    class Token:
        pass

    leaf = fw.variadic(lambda token: Token())
    references = []
    fw.on_forward_pre(leaf, lambda module, args: references.append(weakref.ref(args[0])))
    fw.on_forward(leaf, lambda module, args, output: references.append(weakref.ref(output)) or output)

    fw.forward(leaf, Token())
    gc.collect()
    fw.expect("released", [reference() is None for reference in references], [True, True])


@at_module_sites
@needs(controls.copying)
def test_deep_copy_has_hooks_of_its_own(fw, site):
    """A deep copy keeps a module's hooks, and removing the original's leaves the copy's."""
    net, leaf = fw.model()
    handle = site.register(fw, leaf, site.plus_one)
    duplicate = copy.deepcopy(net)

    fw.expect("both", [site.measure(fw, net), site.measure(fw, duplicate)], [site.result(plus_one)] * 2)
    handle.remove()
    fw.expect("removed", [site.measure(fw, net), site.measure(fw, duplicate)], [site.result(), site.result(plus_one)])


@pytest.mark.parametrize("direction", ["forward", "backward"])
@needs(controls.copying)
def test_deep_copys_hook_receives_the_copy(fw, direction):
    """The module that a copied hook receives is the copy, not the original."""
    leaf = fw.scale(3)
    modules = []
    getattr(fw, f"on_{direction}")(leaf, lambda module, *args: modules.append(module))
    duplicate = copy.deepcopy(leaf)

    fw.backward(duplicate, X)
    names = {id(leaf): "original", id(duplicate): "copy"}
    fw.expect("modules", [names.get(id(module)) for module in modules], ["copy"])


@in_python_modes
@needs(controls.copying)
def test_deep_copy_keeps_a_hooks_options(fw):
    """In the copy, hooks that asked for keywords still get them, and a prepended one is still first."""
    leaf = fw.scale(3)
    fw.on_forward_pre(leaf, lambda module, args, kwargs: ((args[0] + 1.0,), kwargs), with_kwargs=True)
    fw.on_forward(leaf, hooks.output_doubled)
    fw.on_forward(leaf, lambda module, args, kwargs, output: output - 3.0, with_kwargs=True, prepend=True)

    fw.expect("output", fw.forward(copy.deepcopy(leaf), X), 2 * (3 * (X + 1) - 3))


@needs(controls.copying)
def test_deep_copy_leaves_parameter_hooks_behind(fw):
    """A hook on a parameter stays with that tensor; the copy's parameter has none."""
    leaf = fw.scale(3)
    fw.on_grad(leaf.weight, hooks.doubled)
    duplicate = copy.deepcopy(leaf)

    fw.expect("original", fw.backward(leaf, X).weights, [2 * G * X])
    fw.expect("copy", fw.backward(duplicate, X).weights, [G * X])


@pytest.mark.parametrize("direction", ["forward", "backward"])
@needs(controls.pickling)
def test_pickle_keeps_hooks(fw, direction):
    """A module that is pickled and read back still has its hook."""
    net, leaf = fw.model()
    hook = {"forward": hooks.output_doubled, "backward": hooks.grad_input_doubled}[direction]
    getattr(fw, f"on_{direction}")(leaf, hook)

    fw.expect("input gradient", fw.backward(pickle.loads(pickle.dumps(net)), X).input, 60 * G)
