"""What a project says of itself, as far as that can be read without running its code."""

from __future__ import annotations

import ast
import configparser
import contextlib
from collections.abc import Iterator
from pathlib import Path

from hookmatrix.payload.requirements import read_pyproject


class Project:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.pyproject = {}
        if (folder / "pyproject.toml").is_file():
            self.pyproject = read_pyproject(folder / "pyproject.toml")
        # A build will report what is wrong with these two, or that they are absent.
        self.setup_cfg = configparser.ConfigParser(interpolation=None)
        with contextlib.suppress(configparser.Error, ValueError):
            self.setup_cfg.read(folder / "setup.cfg", encoding="utf-8-sig")
        self._setup_py: list[ast.AST] = []
        with contextlib.suppress(OSError, SyntaxError, ValueError):
            self._setup_py = list(ast.walk(ast.parse((folder / "setup.py").read_bytes())))

    @property
    def is_package(self) -> bool:
        """A pyproject.toml may hold only the settings of tools."""
        return "project" in self.pyproject or "build-system" in self.pyproject or (self.folder / "setup.py").exists()

    @property
    def name(self) -> str | None:
        names = [
            self.pyproject.get("project", {}).get("name"),
            self.pyproject.get("tool", {}).get("poetry", {}).get("name"),
            self.setup_cfg.get("metadata", "name", fallback=None),
            *(value.value for value in self._given_to_setup("name") if isinstance(value, ast.Constant)),
        ]
        return next((name for name in names if isinstance(name, str)), None)

    @property
    def extras(self) -> set[str]:
        names = set(self.pyproject.get("project", {}).get("optional-dependencies", ()))
        names.update(self.pyproject.get("tool", {}).get("poetry", {}).get("extras", ()))
        if self.setup_cfg.has_section("options.extras_require"):
            names.update(self.setup_cfg.options("options.extras_require"))
        for value in self._given_to_setup("extras_require"):
            names.update(self._keys_of(value))
        return names

    def _given_to_setup(self, argument: str) -> Iterator[ast.expr]:
        """The argument of `setup`. If that is a variable, also what is assigned to it."""
        for node in self._setup_py:
            if not isinstance(node, ast.Call) or not ast.unparse(node.func).endswith("setup"):
                continue
            for keyword in node.keywords:
                if keyword.arg == argument:
                    yield keyword.value
                    yield from self._assigned_to(ast.unparse(keyword.value))

    def _assigned_to(self, variable: str) -> Iterator[ast.expr]:
        for node in self._setup_py:
            if isinstance(node, ast.Assign) and variable in map(ast.unparse, node.targets):
                yield node.value

    def _keys_of(self, value: ast.expr) -> list[str]:
        """Of `{"test": ...}`, of `dict(test=...)`, and of a variable that gets `extras["test"] = ...`."""
        if isinstance(value, ast.Call):
            return [keyword.arg for keyword in value.keywords if keyword.arg]
        if isinstance(value, ast.Dict):
            keys = value.keys
        else:
            items = [node for node in self._setup_py if isinstance(node, ast.Subscript)]
            keys = [item.slice for item in items if ast.unparse(item.value) == ast.unparse(value)]
        return [str(key.value) for key in keys if isinstance(key, ast.Constant)]
