"""All that is known of each built-in framework, in a folder of its name. Nothing outside compares such a name.

`spec.py` is data, which the host reads too. `adapter.py` has its objects, for cases. `source.py` has its
text, for hunts.
"""

from collections.abc import Iterable

from hookmatrix_cell.frameworks.jittor.spec import SPEC as JITTOR
from hookmatrix_cell.frameworks.mindspore.spec import SPEC as MINDSPORE
from hookmatrix_cell.frameworks.paddle.spec import SPEC as PADDLE
from hookmatrix_cell.frameworks.torch.spec import SPEC as TORCH
from hookmatrix_cell.protocol.spec import Spec

FRAMEWORKS = {spec.name: spec for spec in (TORCH, PADDLE, MINDSPORE, JITTOR)}


def check_extra_modes(framework: str, extra_modes: Iterable[tuple[str, str]]) -> None:
    """Raise ValueError if the framework, which may be one of the user's, cannot have these modes."""
    FRAMEWORKS.get(framework, Spec(name=framework, adapter="")).with_modes(extra_modes)
