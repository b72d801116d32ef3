"""Faults that show only under a compiler, and only in some circumstance that real models have."""

import dataclasses

from planting import edit


def action(target, anchor, statement, *, compiling="True", modes, keeps_file_name=False):
    """A maker of faults that run one more statement before the line that starts with `anchor`.

    `compiling` is source that tells whether a compiler is at work, for a function that eager mode runs too.
    """

    def fault(name, circumstance, modes=modes):
        def inserting(name, statement):
            new = f"if {compiling} and ({circumstance}):\n    {statement}\n{anchor}"
            return edit(name, target, anchor, new, modes=modes, keeps_file_name=keeps_file_name)

        # A compiler reads the edited function, and may stumble over the condition alone.
        return dataclasses.replace(inserting(name, statement), harmless=inserting(f"{name} (harmless)", "pass"))

    return fault


def seen_before(keeper, value):
    """Source that adds a value to a list on `keeper`, and tells whether it was there already."""
    seen = f"{keeper}.__dict__.setdefault('seen', [])"
    return f"[{value} in {seen}, {seen}.append({value})][0]"
