"""The reference: a very small framework on NumPy, with hooks that work as the hook suite says.

Besides values, a run gives traits, which say what happened to each hook, and doubts. A doubt marks a point at which
frameworks may rightly differ, so the reference has no opinion on that program.
"""
