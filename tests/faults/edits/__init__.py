"""Faults that are edits to one framework's own source."""
