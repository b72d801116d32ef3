"""Decorators for cases."""

import pytest

from hookmatrix_cell.sites import BACKWARD, BACKWARD_PRE, FORWARD, FORWARD_PRE, PARAMETER, Site

compiled_too = pytest.mark.also_in("compiled")
"""Run in eager mode and in each compiled mode."""

in_every_mode = pytest.mark.also_in("compiled", "saved")
"""Run in eager mode, in each compiled mode, and after saving and loading."""

needs_no_hook = pytest.mark.needs_no_hook
"""The case rightly passes when registering a hook does nothing."""


def at(*sites: Site) -> pytest.MarkDecorator:
    """Run once for each site, which the case takes as `site`."""
    return pytest.mark.parametrize("site", sites, ids=[site.name for site in sites])


at_forward_sites = at(FORWARD_PRE, FORWARD)
at_backward_sites = at(BACKWARD_PRE, BACKWARD)
at_module_sites = at(FORWARD_PRE, FORWARD, BACKWARD_PRE, BACKWARD)
at_every_site = at(FORWARD_PRE, FORWARD, BACKWARD_PRE, BACKWARD, PARAMETER)
