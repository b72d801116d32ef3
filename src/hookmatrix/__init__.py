"""A containerised multi-device CI matrix for deep learning frameworks' hooks.

The public surface is the `hookmatrix` command, the nox sessions and the files that they read and write.
Every module here is internal.
"""
