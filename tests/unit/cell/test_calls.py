"""What a cell keeps for a bug report: the calls of a case that goes wrong, and the source of every case."""

from hookmatrix_cell.runner.sources import sources_of


def test_only_a_case_that_goes_wrong_keeps_its_calls(suite):
    suite.adapter("Toy.remove = lambda self, kind, target, handle: target.hooks.clear()")
    suite.cases("""
        def observe(module, args, output):
            return None

        @pytest.mark.parametrize("factor", [30, 31])
        def test_it(fw, factor):
            net, leaf = fw.model()
            fw.on_forward(leaf, observe).remove()
            fw.expect("output", fw.forward(net, X), factor * X)
    """)
    cases = suite.run().cases
    assert cases["it[30]", "eager"]["calls"] is None
    calls, *definitions = cases["it[31]", "eager"]["calls"]
    assert calls.splitlines() == [
        "m1 = fw.scale(3)",
        "m2 = fw.scale(2)",
        "m3 = fw.scale(5)",
        "m4 = fw.chain(m2, m1, m3)",
        "handle1 = m1.register_forward_hook(observe)",
        "handle1.remove()",
        'fw.forward(m4, array([1.1, -2.3], "float32"))',
    ]
    assert "def observe(module, args, output):\n    return None" in definitions
    assert any(text.startswith("def pair(") for text in definitions)


def test_a_running_model_sees_nothing_of_the_log_which_keeps_nothing_alive(suite):
    suite.cases("""
        import gc, weakref

        def test_it(fw):
            net, leaf = fw.model()
            seen = []

            def hook(*args):
                seen.append([vars(fw).get("register"), leaf.hooks == [hook]])

            handle = fw.on_forward(leaf, hook)
            fw.forward(net, X)
            fw.expect("seen", seen, [[None, True]])

            reference = weakref.ref(leaf)
            net = leaf = handle = None
            gc.collect()
            fw.expect("freed", reference() is None, True)
    """)
    assert suite.only()["outcome"] == "pass"


def test_the_source_has_the_arrays_helpers_and_parameters_that_a_case_names(suite):
    suite.cases("""
        def double(x):
            return 2 * x

        def triple(x):
            return 3 * x

        def unused(x):
            return x

        @pytest.mark.parametrize("change", [triple])
        def test_it(fw, change):
            fw.expect("output", change(double(X)), 6 * X)
    """)
    (item,), _ = suite.pytester.inline_genitems("--framework=torch")
    function, parameter = sources_of(item)
    assert function.startswith('X = array([1.1, -2.3], "float32")\n\ndef double(x):')
    assert "def test_it(fw, change)" in function
    assert "unused" not in function
    assert parameter == "def triple(x):\n    return 3 * x\n\nchange = triple"
