"""Every fault that can be planted in a framework, for this runner and for other scripts."""

import importlib

import distortions


def combined_faults(framework):
    """The faults that need a second feature or a second hook."""
    return importlib.import_module(f"combined.{framework}").FAULTS


def all_faults(framework, adapter):
    """Each has a `name`, and a `plant()` that gives a context in which the fault holds."""
    edits = importlib.import_module(f"edits.{framework}").FAULTS
    return [*edits, *distortions.faults(adapter), *combined_faults(framework)]
