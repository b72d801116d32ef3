"""The `fw` fixture: one framework, on one device, in one mode, for the length of one case."""

from hookmatrix_cell.harness.checking import Checking
from hookmatrix_cell.harness.hooking import Hooking
from hookmatrix_cell.harness.models import Models
from hookmatrix_cell.harness.running import Running


class Harness(Models, Hooking, Running, Checking):
    """Builds models, hooks them, runs them and checks the results."""
