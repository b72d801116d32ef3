"""The docs and the schemas say what the code does."""

import dataclasses
import json
import re
import shlex

import jsonschema
import pytest
from ruamel.yaml import YAML

from hookmatrix.cli.parser import build_parser, parse
from hookmatrix.matrix import load_cells
from hookmatrix.matrix.schema import Block, Limits
from hookmatrix.results import model
from hookmatrix.settings import Settings, flag
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def schema(name):
    return json.loads((ROOT / f"docs/schemas/{name}.schema.json").read_text())


def blocks(language):
    found = [
        (page, text) for page in PAGES for text in re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())
    ]
    return [pytest.param(text, id=page.name) for page, text in found]


@pytest.mark.parametrize("text", [pytest.param((ROOT / "matrix.yaml").read_text(), id="matrix.yaml"), *blocks("yaml")])
def test_every_matrix_loads_and_fits_the_schema(text, tmp_path):
    example = YAML(typ="base").load(text)
    if example.keys() & {"jobs", "on", "spec", "services"}:
        assert "frameworks" not in example  # a workflow or a pod
        return
    if "schema" not in example:  # a few blocks, to lay over the built-in matrix
        whole = YAML(typ="safe").load(ROOT / "matrix.yaml")
        for key, value in YAML(typ="safe").load(text).items():
            whole[key] = whole.get(key, {}) | value if isinstance(value, dict) else value
        text = json.dumps(whole)
    (tmp_path / "matrix.yaml").write_text(text)

    assert load_cells(Settings(matrix=tmp_path / "matrix.yaml"))
    jsonschema.validate(YAML(typ="safe").load(text), schema("matrix"))


def test_every_command_in_the_docs_is_one_that_exists():
    lines = [line for block in blocks("sh") for line in block.values[0].splitlines()]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if re.match(r"(scripts/)?hookmatrix ", line)]
    assert {parse(words).command for words in commands} >= {"run", "repro", "diff"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]


def test_the_reference_names_every_command_flag_and_key():
    reference, matrix = ((ROOT / "docs" / name).read_text() for name in ("reference.md", "matrix.md"))
    assert [
        field.name for field in dataclasses.fields(Settings) if not re.search(f"`{flag(field.name)}[ `]", reference)
    ] == []
    assert [key for key in (*Block.model_fields, *Limits.model_fields) if f"`{key}`" not in matrix] == []
    assert [name for name in build_parser()[1] if f"| `{name}" not in reference] == []


def test_the_schemas_have_the_models_fields():
    matrix, results = schema("matrix")["$defs"], schema("results")["$defs"]
    for kind in (Block, Limits):
        assert list(matrix[kind.__name__]["properties"]) == list(kind.model_fields)
    for kind in (model.CellResult, model.CaseResult, model.Definition):
        assert list(results[kind.__name__]["properties"]) == [field.name for field in dataclasses.fields(kind)]
