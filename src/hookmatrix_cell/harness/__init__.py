"""The `fw` fixture: one framework, on one device, in one mode, for the length of one case."""

from hookmatrix_cell.harness.comparing import Comparing
from hookmatrix_cell.harness.hooking import Hooking
from hookmatrix_cell.harness.models import Models


class Harness(Models, Hooking, Comparing):
    """Builds models, hooks them, runs them and checks the results."""
