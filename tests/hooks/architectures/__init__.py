"""Tiny real models, with hooks on every module. test_architectures.py has their cases.

networks.py holds the architectures, and building.py makes a variant of one from a framework's own layers.
places.py says how one run judges every hook by itself, and comparison.py makes that run.

Each framework has a file of parts, which is imported only in that framework's cell. Beside a few operations, it has:

    LAYERS              for each layer, its class, arguments and keywords
    DTYPES              what "narrow" and "wide" mean; float32 stands in for one that is missing
    FORMS               the forms of hook that the framework takes
    ONE_HOOK_OF_A_KIND  whether a second hook on a module would replace the first
    is_known_to_differ  the places to leave without hooks, because another case records what goes wrong there
    with_gradient       an operation that returns its input, and passes the gradient through a function
"""
