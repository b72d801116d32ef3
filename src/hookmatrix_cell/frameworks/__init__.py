"""All that is known of each built-in framework, in a folder of its name. Nothing outside compares such a name.

`spec.py` is data, which the host reads too. `adapter.py` has its objects, for cases. `source.py` has its
text, for hunts.
"""

from collections.abc import Collection

from hookmatrix_cell.frameworks.jittor.spec import SPEC as JITTOR
from hookmatrix_cell.frameworks.mindspore.spec import SPEC as MINDSPORE
from hookmatrix_cell.frameworks.paddle.spec import SPEC as PADDLE
from hookmatrix_cell.frameworks.torch.spec import SPEC as TORCH
from hookmatrix_cell.protocol.spec import Spec
from hookmatrix_cell.protocol.stack import Stack

FRAMEWORKS = {spec.name: spec for spec in (TORCH, PADDLE, MINDSPORE, JITTOR)}


def full_spec(framework: str) -> Spec:
    """With its modes for every device. Of a user's framework nothing is known until its adapter is imported."""
    return FRAMEWORKS.get(framework, Spec(name=framework, adapter=""))


def slow_modes_among(framework: str, names: Collection[str]) -> tuple[str, ...]:
    return tuple(mode.name for mode in full_spec(framework).modes if mode.is_slow and mode.name in names)


def inherited_modes(stack: Stack, mode: str) -> tuple[str, ...]:
    """The modes whose expectations hold in this one too, the nearest first."""
    spec = full_spec(stack.framework).on(stack)
    if mode not in spec.mode_names:
        return ()
    return spec.lineage(mode)[1:]
