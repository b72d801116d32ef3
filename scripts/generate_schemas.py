"""Write docs/schemas from the models. Run it with a Python that has hookmatrix installed."""

import json
from pathlib import Path
from typing import Any

from hookmatrix.matrix.schema import MatrixFile
from hookmatrix.results.codec import adapter
from hookmatrix.results.model import Results

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "schemas"


def as_written(schema: Any) -> Any:
    """Allow what the reader allows: one value for a list, an unquoted number for text, and an empty block."""
    if isinstance(schema, list):
        return list(map(as_written, schema))
    if not isinstance(schema, dict):
        return schema
    schema = {key: value if key == "default" else as_written(value) for key, value in schema.items()}
    match schema.get("type"):
        case "string":
            return schema | {"type": ["string", "number", "boolean"]}
        case "object":
            return schema | {"type": ["object", "null"]}
        case "array":
            items = schema.pop("items")
            del schema["type"]
            return schema | {"anyOf": [items, {"type": ["array", "null"], "items": items}]}
    return schema


def matrix_schema() -> dict[str, Any]:
    schema = as_written(MatrixFile.model_json_schema()) | {"patternProperties": {"^x-": {}}}
    names = {"type": ["string", "array"], "items": {"type": "string"}}
    for key in ("devices", "frameworks"):
        schema["properties"][key] = {"anyOf": [schema["properties"][key], names]}
    return schema


def results_schema() -> dict[str, Any]:
    schema = adapter(Results).json_schema()
    schema["properties"]["exit_code"] = {"enum": [0, 1, 3], "description": "The run's. Only in merged results."}
    return schema | {"required": ["schema", "cells"]}


for name, content in {"matrix": matrix_schema(), "results": results_schema()}.items():
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    (FOLDER / f"{name}.schema.json").write_text(json.dumps(dialect | content, indent=1) + "\n")
