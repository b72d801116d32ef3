"""Run a recorded failure again.

A results file is data. The cell always comes from the user's own matrix, or the built-in one, so the file cannot
name a mount, a device node, a user, a script or an index. What else it names that would run code takes consent.
"""
