"""Cells as processes of this machine: in a virtual environment, or in the current interpreter."""
