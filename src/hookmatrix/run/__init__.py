"""A run: from chosen cells to their results. The command line and nox both come through here."""
