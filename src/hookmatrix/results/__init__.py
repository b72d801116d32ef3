"""What became of cells and cases: the records, their files, and merging and comparing them."""
