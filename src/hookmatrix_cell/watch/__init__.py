"""`hookmatrix watch`: the part that runs inside a user's program. It needs only the standard library.

`session.py` starts it, `events.py` tells it what runs, and `watcher.py` draws the conclusions. It keeps nothing of the
program alive, and adds nothing to a module or a tensor.
"""
