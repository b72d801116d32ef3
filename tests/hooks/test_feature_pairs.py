"""Hooks where two features meet in compiled code."""

import pytest
from test_aliasing import as_view

from hookmatrix_cell import Capability
from hookmatrix_cell.crossing.checks import attach_change
from hookmatrix_cell.crossing.kinds import KINDS
from hookmatrix_cell.crossing.reference import INPUT_GRADIENT, OUTPUT, PLUS_ONE
from hookmatrix_cell.crossing.settings import Setting, labelled
from hookmatrix_cell.inputs import X
from hookmatrix_cell.marks import compiled_too, needs, not_in, not_on, requires


def evaluated(fw, part):
    fw.set_training(part, False)
    return part


def frozen(fw, part):
    for weight in fw.adapter.parameters(part):
        fw.freeze_parameter(weight)
    return part


# Each takes the part of the model that holds the hooked module, and leaves its values as they are.
FEATURES = {
    "viewed": lambda fw, part: fw.chain(part, fw.function(as_view)),
    "custom_function": lambda fw, part: fw.chain(fw.custom_gradient(forward=1, backward=1), part),
    "contained": lambda fw, part: fw.sequential(part, fw.function(times_one)),
    "recomputed": lambda fw, part: fw.recomputed(fw.chain(part, fw.function(times_one)), reentrant=False),
    "frozen": frozen,
    "evaluated": evaluated,
}
# Graphs are costly to compile. So each model has four features, and every two features meet in one of the models.
MODELS = [
    ("viewed", "custom_function", "contained", "recomputed"),
    ("viewed", "custom_function", "frozen", "evaluated"),
    ("recomputed", "contained", "frozen", "evaluated"),
]
# For the same reason, the hooks of a group are on the module together.
GROUPS = {
    "forward": (["forward_pre", "forward", "parameter"], []),
    # Both `ast` modes lose or refuse this hook with no other feature.
    "tensor": (["output_tensor"], [not_in("ast", "fused")]),
    # In Jittor, one of these takes the place of the other.
    "backward": (["backward_pre", "backward"], [not_on("jittor")]),
}


def times_one(x):
    return x * 1.0


def setting_with(*names):
    def compute(fw, hooked):
        part = hooked(fw.scale(3))
        for name in names:
            part = FEATURES[name](fw, part)
        results = labelled(fw.backward(fw.around(part), X))
        if "frozen" not in names:
            return results
        return {label: results[label] for label in (OUTPUT, INPUT_GRADIENT)}

    compute.__name__ = "_".join(names)
    compute.__doc__ = f"A model is differentiated with these features at once: {', '.join(names).replace('_', ' ')}."
    return Setting(compute=compute, compiled=True)


def crossed():
    parameters = []
    for names in MODELS:
        setting = setting_with(*names)
        feature = setting.feature()
        for group, (members, limits) in GROUPS.items():
            kinds = [kind for kind in KINDS if kind.name in members]
            if "frozen" in names:
                kinds = [kind for kind in kinds if kind.name != "parameter"]
            marks = [needs(feature), *limits, *(mark for kind in kinds for mark in kind.marks)]
            if "recomputed" in names:
                marks.append(requires(Capability.RECOMPUTATION))
            if names != MODELS[0] or group != "forward":
                marks.append(not_in("sot"))  # it takes seconds for each
            parameters.append(pytest.param(setting, kinds, id=f"{feature.name}-{group}", marks=marks))
    return pytest.mark.parametrize(("setting", "kinds"), parameters)


@compiled_too
@not_in("inductor", "fullgraph", "compiled_autograd", "bytecode", "graph")
@crossed()
def test_hooks_apply_where_two_features_meet(fw, setting, kinds):
    """Each hook changes the right value, once, on a module that has several features around it."""

    def hooked(leaf):
        for kind in kinds:
            attach_change(fw, kind, leaf)
        return leaf

    setting.expect(fw, setting.run(fw, hooked), [(kind.point, PLUS_ONE) for kind in kinds])
