"""Imports run one way, so that each package can be read without the ones above it."""

import ast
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
    {"programs"},
    {"runner"},
    {"plugin"},
    {"crossing"},
    {"marks"},
    {"sites"},
    {"harness"},
    {"controls"},
    {"verdicts", "hooks", "inputs"},
    {"features"},
    {"adapters"},
    {"isolation"},
    {"protocol"},
]
FRAMEWORKS = {"torch", "torch_npu", "paddle", "mindspore", "jittor"}


def imports(folder):
    """Each import that a module executes, also inside a function, as (the module's parts, the imported parts)."""
    for path in sorted((SOURCE / folder).rglob("*.py")):
        importer = path.relative_to(SOURCE).with_suffix("").parts
        tree = ast.parse(path.read_text(encoding="utf-8"))
        tree.body = [
            node for node in tree.body if "TYPE_CHECKING" not in ast.unparse(getattr(node, "test", ast.Pass()))
        ]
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
        assert imported[0] != "hookmatrix_cell" or imported[1] == "protocol", importer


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
