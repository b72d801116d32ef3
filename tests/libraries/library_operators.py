"""Controls for torch's operators that only a library's hooks use, and that a run without hooks therefore misses."""

from library_support import drawn, expect_close

from hookmatrix_cell.features import Feature


def compared_with_cpu(compute):
    """Make a feature whose control runs `compute(torch, matrix)` on the device and on the CPU."""

    def check(fw):
        import torch

        matrix = drawn(3, 3)
        observed = [result.float() for result in compute(torch, fw.tensor(matrix))]
        expected = [result.float().numpy() for result in compute(torch, torch.from_numpy(matrix))]
        expect_close(fw, "results", observed, expected)

    return Feature(name=compute.__name__, summary=compute.__doc__, control=check)


@compared_with_cpu
def basic_operators(torch, x):
    """Arithmetic, comparisons, new tensors, joining and splitting give the CPU's results."""
    leaf = x.clone().requires_grad_()
    arithmetic = [x + x, x - x.T, 1 - x, -x, x / x.T, x.clone().add_(x).div_(x), x.abs(), x.mean(0)]
    comparisons = [x == 0, x == x.T, x < 0, x > 0, x >= x.T, x.new_tensor(torch.equal(x, x))]
    new = [torch.zeros_like(x), x.new_zeros(2), torch.zeros(2, device=x.device), torch.arange(3, device=x.device)]
    pieces = [torch.stack(x.unbind()), torch.cat(x.split(2)), *torch.autograd.grad(leaf[:, 1].sum(), leaf)]
    return [*arithmetic, *comparisons, *new, *pieces]


@compared_with_cpu
def indexing_operators(torch, x):
    """Reading and writing by indices and masks give the CPU's results."""
    changed = x.clone()
    changed[[0, 2]] += 1
    changed[x > 0] = 5
    return [changed, x.index_put((x > 0,), x[0, 0]), (x > 0).nonzero(), torch.where(x > 0, x, x.T)]


@compared_with_cpu
def signs_and_steps(torch, x):
    """`sign`, `cumsum` and `linspace` give the CPU's results."""
    return [x.sign(), x.cumsum(0), torch.linspace(0, 1, 3, device=x.device)]


@compared_with_cpu
def unique_values(torch, x):
    """`unique` gives the CPU's result."""
    return [(x > 0).long().unique()]


@compared_with_cpu
def extreme_values(torch, x):
    """The search for the largest, smallest and non-finite values gives the CPU's results."""
    return [x.max(), x.min(), x.isnan().any(), x.isinf().any()]


@compared_with_cpu
def norms(torch, x):
    """Norms, and what clipping by them needs, give the CPU's results."""
    return [x.norm(2, dim=1), x.abs().sqrt(), x.reciprocal().clamp(max=1)]


@compared_with_cpu
def sample_products(torch, x):
    """Batched products, padding, diagonals and `scatter_add_` give the CPU's results."""
    scattered = x.clone().scatter_add_(1, (x > 0).long(), x)
    return [x[None].bmm(x[None]), torch.nn.functional.pad(x, (1, 1)), x.diagonal(), scattered]


@compared_with_cpu
def uniform_noise(torch, x):
    """`uniform_` stays within its bounds."""
    return [torch.zeros_like(x).uniform_(2, 3) >= 2]
