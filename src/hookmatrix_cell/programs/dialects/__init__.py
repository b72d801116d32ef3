"""One dialect for each framework. A dialect writes source, and does not import its framework to do so."""

from __future__ import annotations

from hookmatrix_cell.programs.dialects.base import Dialect
from hookmatrix_cell.programs.dialects.jittor_dialect import JittorDialect
from hookmatrix_cell.programs.dialects.mindspore_dialect import MindSporeDialect
from hookmatrix_cell.programs.dialects.paddle_dialect import PaddleDialect
from hookmatrix_cell.programs.dialects.torch_dialect import TorchDialect

__all__ = ["DIALECTS", "Dialect"]

DIALECTS: dict[str, type[Dialect]] = {
    "torch": TorchDialect,
    "paddle": PaddleDialect,
    "mindspore": MindSporeDialect,
    "jittor": JittorDialect,
}
