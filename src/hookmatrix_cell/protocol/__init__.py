"""What the host and a cell both know. The host imports nothing else of this package, so: standard library only."""
