"""Runs any pytest suite in a cell, so that a crash or a hang costs one case.

The supervisor keeps one worker, which imports the framework and runs pytest, and starts another when it dies.
The suite's output goes to standard output. Events go to standard error, one JSON object a line.
"""
