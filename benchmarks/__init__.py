"""What hookmatrix costs, each figure beside its baseline: `nox -s bench`."""
