"""Each kind of hook, crossed with each setting in which the usual model can be computed."""

from hookmatrix_cell.crossing.checks import check_change, check_observer
from hookmatrix_cell.crossing.settings import Settings

__all__ = ["Settings", "check_change", "check_observer"]
