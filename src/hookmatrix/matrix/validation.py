"""Check a document against the schema, and word the first mistake for the person who wrote the file."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import BaseModel, ValidationError

from hookmatrix.errors import suggest
from hookmatrix.matrix.document import Document, Location
from hookmatrix.matrix.schema import SCHEMA, Block, Exclusion, ExtraMode, Limits, MatrixFile

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

_EXAMPLES = {
    "indexes": "{torch: https://...}",
    "env": "{NAME: value}",
    "limits": "{memory: 8g}",
    "options": "{epilogue_fusion: false}",
    "extra_modes": "{NAME: {like: aot_eager}}",
}


def validate(document: Document) -> MatrixFile:
    data = document.data
    if not isinstance(data, dict):
        raise document.error((), "a matrix has the keys schema, devices and frameworks; `hookmatrix init` writes one")
    schema = data.get("schema")
    if isinstance(schema, str) and schema.isdecimal() and int(schema) > SCHEMA:
        message = f"schema {schema} is newer than this hookmatrix, which reads schema {SCHEMA}; upgrade hookmatrix"
        raise document.error(("schema",), message)
    try:
        # Keys that start with "x-" are the user's own, a place for anchors.
        return MatrixFile.model_validate({key: value for key, value in data.items() if not key.startswith("x-")})
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling is the cause.
        first = min(error.errors(), key=lambda details: details["type"] == "missing")
        raise document.error(first["loc"], _describe(first)) from None


def _describe(details: ErrorDetails) -> str:
    key = next(part for part in reversed(details["loc"]) if isinstance(part, str) and part != "[key]")
    match details["type"]:
        case "extra_forbidden":
            known = [field.alias or name for name, field in _holder(details["loc"]).model_fields.items()]
            if key not in known and key in Block.model_fields and len(details["loc"]) == 1:
                return f'"{key}" is a setting of cells; move it under defaults, a device, a framework or a cell'
            return f'unknown key "{key}"; {suggest(key, known)}'
        case "missing" | "model_type" if "extra_modes" in details["loc"]:
            return "an extra mode says which mode it is like; write it as NAME: {like: aot_eager}"
        case "missing":
            return f'"{key}" is missing; add ' + (f'"schema: {SCHEMA}"' if key == "schema" else f'a "{key}:" block')
        case "too_short":
            return f'"{key}" is empty; name at least one'
        case "value_error":
            return f"{key}: {details['ctx']['error']}"
        case "dict_type" | "model_type":
            return f'"{key}" takes keys and values; write it as {_EXAMPLES.get(key, "{key: value}")}'
        case _ if details["input"] is None:
            return f'"{key}" has an empty value; fill it in or remove it'
        case "string_type":
            return f'"{key}" takes plain text here; put quotes around a value that holds ": " or starts with {{ or ['
        case _:
            return f"{key}: {details['msg'].removeprefix('Input ')}, not {details['input']!r}"


def _holder(location: Location) -> type[BaseModel]:
    if len(location) == 1:
        return MatrixFile
    if location[0] == "exclude":
        return Exclusion
    if location[-3:-2] == ("extra_modes",):
        return ExtraMode
    return Limits if location[-2] == "limits" else Block
