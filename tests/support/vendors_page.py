"""The example in docs/vendors.md."""

import re

from support import ROOT
from support.wheels import wheel

_PAGE = (ROOT / "docs/vendors.md").read_text()
MATRIX = re.findall(r"(?s)```yaml\n(.*?)```", _PAGE)[0]
RUN = re.findall(r"(?m)^hookmatrix (run .*)", _PAGE)[0].split()

_PLUG_IN = """
import torch

torch._dynamo.register_backend(torch._dynamo.lookup_backend("aot_eager"), name="xyz_compiler")
"""


def unpublished_wheel(folder):
    return wheel(folder / "dist", "torch_xyz", files={"torch_xyz.py": _PLUG_IN})
