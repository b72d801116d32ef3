"""Recorded ways in which a framework departs from a case. The host imports this: no NumPy, no pytest."""

from hookmatrix_cell.expectations.entries import Entry, ExpectationError, ExpectationFile, Situation, find
from hookmatrix_cell.expectations.proposing import propose
from hookmatrix_cell.expectations.reading import check_names, read

__all__ = ["Entry", "ExpectationError", "ExpectationFile", "Situation", "check_names", "find", "propose", "read"]
