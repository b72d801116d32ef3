"""The part of hookmatrix that runs inside a cell. It needs only pytest, NumPy and the framework."""
