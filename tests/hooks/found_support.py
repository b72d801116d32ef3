"""What the found cases share. Their checks keep the labels that the hunt gave them, since expectations name those."""

import functools
import inspect

import numpy as np

from hookmatrix_cell.verdicts import judging
from hookmatrix_cell.verdicts.trial import Trial

X = np.array([[1, -2], [3, 4]], "float32")
W = np.array([[2, -1], [1, 3]], "float32")
ONES = np.ones((2, 2), "float32")
# Some recorded values come from these.
OTHER_X = np.array([[-3, 1.5], [2, 1]], "float32")
OTHER_W = np.array([[-1, 2], [0.5, 1]], "float32")


def first_without_hooks(case):
    """Run the case with `hooked=False` first. A hook is blamed only if the same program works without it."""

    @functools.wraps(case)
    def run_both(fw):
        if not fw.with_hooks:
            case(fw, hooked=False)
            return
        own_trial = fw.trial
        twin = fw.trial = Trial()
        try:
            case(fw, hooked=False)
        except Exception as error:
            twin.exception = type(error).__name__
            twin.message = str(error)
        finally:
            fw.trial = own_trial
        if twin.departure():
            fw.trial.departure_without_hooks = twin.departure()
            fw.trial.mistakes.append(f"the program fails without any hook: {judging.account(twin)}")
            return
        case(fw, hooked=True)

    # pytest must not take `hooked` for a fixture.
    run_both.__signature__ = inspect.signature(run_both, follow_wrapped=False)
    return run_both


def observe(*arguments):
    """A hook of any kind that changes nothing."""


def double_plus_sign(grad):
    """It turns 1 into 3. It keeps None and zero, and does not commute with `triple_plus_sign`."""
    return None if grad is None else grad * 2 + grad.sign()


def triple_plus_sign(grad):
    return None if grad is None else grad * 3 + grad.sign()
