"""Decorators for cases."""

import pytest

from hookmatrix_cell.features import Feature
from hookmatrix_cell.protocol.capabilities import Capability
from hookmatrix_cell.protocol.hook_kinds import Hook
from hookmatrix_cell.sites import BACKWARD, BACKWARD_PRE, FORWARD, FORWARD_PRE, PARAMETER, Site

compiled_too = pytest.mark.also_in("compiled")
"""Run in eager mode and in each compiled mode."""

in_every_mode = pytest.mark.also_in("compiled", "saved")
"""Run in eager mode, in each compiled mode, and after saving and loading."""

in_slow_modes_too = pytest.mark.also_in("compiled", "saved", "slow")
"""Run in every mode, and in those that compile for many seconds a case. One case for each kind of hook is enough."""

in_quick_modes = pytest.mark.also_in("quick")
"""Run in eager mode and in the cheapest compiled modes."""

in_python_modes = pytest.mark.also_in("python")
"""Run in eager mode and in the cheap compiled modes in which a hook keeps its Python side effects."""

eager_only = pytest.mark.eager_only
"""For one parameter of a case: leave out the other modes."""

not_in_sot = pytest.mark.requires.with_args(Capability.HARNESS_CALLS)
"""For a case that Paddle's SOT cannot trace even without hooks, as when the model calls the harness."""

on_two_ranks = pytest.mark.on_two_ranks
"""Run in two processes that have joined one group. The checks of both count."""

in_a_new_process = pytest.mark.in_a_new_process
"""For a case whose outcome depends on what has run before it."""

needs_no_hook = pytest.mark.needs_no_hook
"""The case rightly passes when registering a hook does nothing."""

raises_without_hooks = pytest.mark.raises_without_hooks
"""Without its hooks the framework rightly raises in this case. So that error blames a hook, and is no device's gap."""


def needs(*features: Feature) -> pytest.MarkDecorator:
    """The case leans on these features. Their controls run before it."""
    return pytest.mark.needs_features.with_args(*features)


def requires(*needed: Capability | Hook) -> pytest.MarkDecorator:
    """The case exists only for the frameworks, and in the modes, that have these capabilities and kinds of hook."""
    return pytest.mark.requires.with_args(*needed)


def only_on(*frameworks: str) -> pytest.MarkDecorator:
    """The case exists for these frameworks only, and may use their own API."""
    return pytest.mark.only_on(*frameworks)


def not_on(*frameworks: str) -> pytest.MarkDecorator:
    """The case does not exist for these frameworks."""
    return pytest.mark.not_on(*frameworks)


def not_in(*modes: str) -> pytest.MarkDecorator:
    """Leave out these modes, in which the case would show nothing new."""
    return pytest.mark.not_in(*modes)


def at(*sites: Site) -> pytest.MarkDecorator:
    """Run once for each site, which the case takes as `site`."""
    return pytest.mark.parametrize("site", sites, ids=[site.name for site in sites])


at_forward_sites = at(FORWARD_PRE, FORWARD)
at_backward_sites = at(BACKWARD_PRE, BACKWARD)
at_module_sites = at(FORWARD_PRE, FORWARD, BACKWARD_PRE, BACKWARD)
at_every_site = at(FORWARD_PRE, FORWARD, BACKWARD_PRE, BACKWARD, PARAMETER)
