"""Every fault that can be planted in a framework, for this runner and for other scripts."""

import importlib.util

import distortions


def group(name, framework):
    """The faults of one folder here: "edits", "combined" or "compilers". A framework may have none."""
    if importlib.util.find_spec(f"{name}.{framework}") is None:
        return []
    return importlib.import_module(f"{name}.{framework}").FAULTS


def all_faults(framework, adapter):
    """Each has a `name`, and a `plant()` that gives a context in which the fault holds."""
    edits, combined, compilers = (group(name, framework) for name in ("edits", "combined", "compilers"))
    return [*edits, *distortions.faults(adapter), *combined, *compilers]
