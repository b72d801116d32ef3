"""The reference: a very small framework on NumPy, with hooks that work as the hook suite says.

Besides values, a run gives traits, which say what happened to each hook. A program that reaches a point at which
frameworks may rightly differ is ambiguous: it has no one right answer.
"""
