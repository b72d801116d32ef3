"""Faults that show only where a hook meets a second feature, or a second hook."""

import dataclasses

from planting import edit


def meeting(topic, name, target, old, new, **options):
    """An edit that the cases of this topic are meant to catch. They are tried first."""
    on_ranks = topic == "distributed"
    return dataclasses.replace(edit(name, target, old, new, **options), topic=topic, on_ranks=on_ranks)


def called_from(function):
    """Source that tells whether a function of that name is running."""
    return f"any(frame.f_code.co_name == {function!r} for frame, _ in __import__('traceback').walk_stack(None))"


IN_A_THREAD = "__import__('threading').current_thread().name != 'MainThread'"
