"""The two things that every kind of hook must do in every setting."""

from __future__ import annotations

from typing import Any

from hookmatrix_cell.crossing.kinds import MODULE, Kind
from hookmatrix_cell.crossing.reference import PLUS_ONE, Change, unhooked_values
from hookmatrix_cell.crossing.settings import Setting
from hookmatrix_cell.frameworks.base.adapter import Module
from hookmatrix_cell.harness import Harness
from hookmatrix_cell.protocol.modes import EAGER


def attach_change(fw: Harness, kind: Kind, module: Module, change: Change = PLUS_ONE) -> Module:
    """Put a hook of this kind on the module, to make the change. Other modes than eager can only add one."""
    result = kind.result
    if fw.mode != EAGER and kind.plus_one and change == PLUS_ONE:
        kind.register(fw, module, kind.plus_one)
    elif result:
        kind.register(fw, module, lambda *args: result(args, change))
    else:
        raise ValueError(f"a {kind.name} hook can only observe; leave it out with `with_changing_hooks`")
    return module


def attach_observer(fw: Harness, kind: Kind, module: Module, calls: list[Any], *, readable: bool = True) -> Module:
    """Put a hook of this kind on the module, to add its arguments to `calls`."""
    spy, described = fw.spy()
    module.observed = True  # a copy of the module carries the tag too

    def is_the_module(value: Any) -> bool:
        return isinstance(value, fw.adapter.module_type) and getattr(value, "observed", False)

    def observe(*args: Any) -> None:
        if readable:
            spy(*[MODULE if is_the_module(value) else value for value in args])
            calls.append(described.pop())
        else:
            calls.append(len(args))

    kind.register(fw, module, observe)
    return module


def check_change(fw: Harness, setting: Setting, kind: Kind) -> None:
    """A hook that adds one changes the results as the reference says."""
    results = setting.run(fw, lambda leaf: attach_change(fw, kind, leaf))
    setting.expect(fw, results, [(kind.point, PLUS_ONE)])


def check_observer(fw: Harness, setting: Setting, kind: Kind) -> None:
    """A hook that returns nothing receives the right arguments, changes no result and causes no warning."""
    calls: list[Any] = []
    results = setting.run(fw, lambda leaf: attach_observer(fw, kind, leaf, calls, readable=setting.readable))
    setting.expect(fw, results, [])
    if kind.arguments is None:
        fw.expect("fired", bool(calls), True)
    else:
        arguments = kind.arguments(unhooked_values(setting.input_of(fw.rank)))
        count = setting.forward_calls if kind.is_forward else setting.backward_calls
        fw.expect("calls", calls, [arguments if setting.readable else len(arguments)] * count)
    fw.expect_no_warning()
