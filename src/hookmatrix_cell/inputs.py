"""The values that most cases use. No element survives a pass through float16, and no two are alike."""

import numpy as np

X = np.array([1.1, -2.3], dtype="float32")
"""An input."""

Y = np.array([-0.6, 1.7], dtype="float32")
"""Another input."""

G = np.array([0.7, -1.3], dtype="float32")
"""The gradient that `fw.backward` sends into the model's output."""

for _constant in (X, Y, G):
    _constant.setflags(write=False)
