"""A red case as a script that needs only the framework.

The case's function is called once more, with an `fw` whose modules and tensors only write down what is done to them.
Whatever cannot be written down raises an error, so a script never leaves a step of its case out.
"""
