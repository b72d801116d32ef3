"""A view does not follow an assignment into its base, with or without hooks."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import jittor as jt

base = jt.ones(4) * 1
view = base.view((2, 2))
base[:2] *= 3
if "--workaround" in sys.argv:
    view = base.view((2, 2))
assert base.numpy().tolist() == [3, 3, 1, 1], "the base itself is wrong"
expected, actual = [[3, 3], [1, 1]], view.numpy().tolist()
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
