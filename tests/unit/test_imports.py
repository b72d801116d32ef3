"""Imports run one way, so that each package can be read without the ones above it."""

import ast
import graphlib
import subprocess
import sys

import pytest

from support import ROOT

SOURCE = ROOT / "src"
# A package may import those on the lines below its own.
HOST = [
    {"__main__"},
    {"cli", "sessions"},
    {"repro"},
    {"run"},
    {"engines", "reports"},
    {"devices", "payload"},
    {"results", "mirrors"},
    {"matrix"},
    {"settings"},
    {"system"},
    {"errors", "__init__"},
]
CELL = [
    {"__init__", "selfcheck"},
    {"hunt"},
    {"runner"},
    {"plugin"},
    {"crossing", "case_scripts"},
    {"marks"},
    {"sites", "controls"},
    {"harness", "hooks"},
    {"verdicts"},
    {"frameworks"},
    {"watch"},
    {"programs", "isolation", "features", "inputs"},
    {"protocol"},
]
FRAMEWORKS = {"torch", "torch_npu", "paddle", "mindspore", "jittor"}


def imports(folder):
    """Each import, also inside a function or only for types, as (the module's parts, the imported parts)."""
    for path in sorted((SOURCE / folder).rglob("*.py")):
        importer = path.relative_to(SOURCE).with_suffix("").parts
        tree = ast.parse(path.read_text(encoding="utf-8"))
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                yield from ((importer, tuple(alias.name.split("."))) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                yield from ((importer, (*node.module.split("."), alias.name)) for alias in node.names)


@pytest.mark.parametrize(("package", "layers"), [("hookmatrix", HOST), ("hookmatrix_cell", CELL)])
def test_a_package_imports_only_those_below_it(package, layers):
    depth = {name: index for index, layer in enumerate(layers) for name in layer}
    inner = [(one, other) for one, other in imports(package) if other[0] == package and other[1] != one[1]]

    assert inner
    assert [(one, other) for one, other in inner if depth[one[1]] >= depth[other[1]]] == []


def test_the_host_knows_only_the_cells_protocol_and_no_framework():
    for importer, imported in imports("hookmatrix"):
        assert imported[0] not in {*FRAMEWORKS, "numpy", "pytest"}, importer
        if imported[0] == "hookmatrix_cell":
            assert imported[1] == "protocol" or imported[1:-1] == ("frameworks",), importer


def test_no_modules_import_each_other_in_a_circle():
    graph = {}
    for importer, imported in imports("hookmatrix_cell"):
        is_module = SOURCE.joinpath(*imported).with_suffix(".py").exists()
        name = ".".join(importer).removesuffix(".__init__")
        graph.setdefault(name, set()).add(".".join(imported if is_module else imported[:-1]))

    graphlib.TopologicalSorter(graph).prepare()


def test_only_a_frameworks_own_folder_imports_it_or_names_it():
    for importer, imported in imports("hookmatrix_cell"):
        if imported[0] in FRAMEWORKS:
            assert importer[1:3] == ("frameworks", imported[0]), importer
    for path in (SOURCE / "hookmatrix_cell").rglob("*.py"):
        texts = {node.value for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Constant)}
        assert texts & FRAMEWORKS - {"torch_npu"} <= {path.parent.name}, path


def test_reading_the_specs_imports_nothing_but_the_standard_library():
    program = "import sys, hookmatrix_cell.frameworks; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-S", "-c", program], cwd=SOURCE, text=True).split()

    assert {name.partition(".")[0] for name in modules} - sys.stdlib_module_names == {"__main__", "hookmatrix_cell"}


def test_the_protocol_needs_only_the_standard_library():
    # tomli is the standard library's tomllib, for Python 3.10.
    allowed = {*sys.stdlib_module_names, "tomllib", "tomli", "hookmatrix_cell"}
    assert {imported[0] for _, imported in imports("hookmatrix_cell/protocol")} <= allowed


def test_the_suite_needs_only_pytest_numpy_and_the_framework():
    # pytest brings packaging, and tomli on Python 3.10.
    allowed = {*sys.stdlib_module_names, *FRAMEWORKS, "hookmatrix_cell", "numpy", "packaging", "pytest", "tomli"}
    used = {imported[0] for importer, imported in imports("hookmatrix_cell") if importer[1] != "programs"}
    assert used - allowed - {"tomllib"} == set()


def test_only_the_container_engine_knows_the_docker_sdk():
    assert {importer[1:3] for importer, imported in imports("hookmatrix") if imported[0] == "docker"} == {
        ("engines", "containers")
    }
