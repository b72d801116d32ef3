"""One `Syntax` for each framework. It writes source, and does not import its framework to do so."""

from __future__ import annotations

from hookmatrix_cell.programs.dialects.base import Syntax
from hookmatrix_cell.programs.dialects.jittor_dialect import JittorSyntax
from hookmatrix_cell.programs.dialects.mindspore_dialect import MindSporeSyntax
from hookmatrix_cell.programs.dialects.paddle_dialect import PaddleSyntax
from hookmatrix_cell.programs.dialects.torch_dialect import TorchSyntax

__all__ = ["SYNTAXES", "Syntax"]

SYNTAXES: dict[str, type[Syntax]] = {
    "torch": TorchSyntax,
    "paddle": PaddleSyntax,
    "mindspore": MindSporeSyntax,
    "jittor": JittorSyntax,
}
