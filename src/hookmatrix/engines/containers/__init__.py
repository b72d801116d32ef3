"""Cells in containers, under Docker or Podman."""
