"""The one way to run something in a process that may die or hang. Workers, ranks, single cases and hunts all use it.

`process.py` is the parent's side and `child.py` the child's. `forking.py` makes new children quickly, where it can.
"""
