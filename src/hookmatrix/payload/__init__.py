"""What is copied into a cell: the cell side, the suite, and the packages that go on top."""
