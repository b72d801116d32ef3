"""What hunts have found in Jittor, in Jittor's own API."""

from found_support import ONES, X, first_without_hooks, observe

from hookmatrix_cell.marks import needs_no_hook, only_on

pytestmark = only_on("jittor")


@first_without_hooks
def test_backward_pre_hook_encloses_the_forward_hook(fw, hooked):
    """A backward pre-hook receives the gradient of what the forward hook returned."""
    import jittor as jt

    class Identity(jt.nn.Module):
        def execute(self, x):
            return x

    def double_plus_sign(grad_output):
        (grad,) = grad_output
        return (None if grad is None else grad * 2 + jt.nn.sign(grad),)

    net = Identity()
    if hooked:
        net.register_output_backward_hook(double_plus_sign)
        net.register_forward_hook(lambda module, args, output: args[0])
    x = fw.variable(X)

    fw.expect("gradient of x at check 1", jt.grad(net(x).sum(), x), 3 * ONES if hooked else ONES)


@needs_no_hook
@first_without_hooks
def test_backward_pre_hook_on_a_dict_output(fw, hooked):
    """An observing backward pre-hook leaves a dict output as it is."""
    import jittor as jt

    class Net(jt.nn.Module):
        def execute(self, x):
            return {0: x, 1: x}

    net = Net()
    if hooked:
        net.register_output_backward_hook(observe)
    x = fw.variable(X)

    fw.expect("gradient of x at check 1", jt.grad(net(x)[1].sum(), x), ONES)


@needs_no_hook
@first_without_hooks
def test_observing_backward_hook_on_a_result_that_is_returned_twice(fw, hooked):
    """An observing backward hook changes no gradient, though its module returns one tensor twice."""
    import jittor as jt

    class Net(jt.nn.Module):
        def execute(self, x):
            return x, x

    net = Net()
    if hooked:
        net.register_backward_hook(observe)
    x = fw.variable(X)
    used, _ = net(x)

    fw.expect("gradient of x at check 1", jt.grad(used.sum(), x), ONES)


@needs_no_hook
@first_without_hooks
def test_observing_backward_hook_with_an_unused_input_from_a_custom_function(fw, hooked):
    """An observing backward hook changes no gradient, though an unused input comes from a custom function."""
    import jittor as jt

    class Custom(jt.Function):
        def execute(self, x):
            return x * 3

        def grad(self, grad):
            return None if grad is None else grad * 5

    class Second(jt.nn.Module):
        def execute(self, first, second):
            return second

    net = Second()
    if hooked:
        net.register_backward_hook(observe)
    z = fw.variable(X)
    output = net(Custom.apply(z), z)

    fw.expect("gradient of z at check 1", jt.grad(output.sum(), z), ONES)
