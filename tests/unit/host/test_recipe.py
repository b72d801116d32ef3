import dataclasses

import pytest

from hookmatrix.engines.containers.names import base_names
from hookmatrix.engines.containers.recipe import Recipe
from hookmatrix.matrix.cell import Cell
from hookmatrix.settings import Settings
from hookmatrix.system.platforms import Platform

AMD64 = Platform("linux", "amd64")
CELL = Cell(
    id="torch_cpu",
    framework="torch",
    device="cpu",
    python="3.11",
    base_image="python:3.11-slim",
    packages=("torch",),
    indexes={"torch": "https://vendor.example"},
)


def tag(platform=AMD64, **changes):
    return Recipe.of(dataclasses.replace(CELL, **changes), platform).image()


@pytest.mark.parametrize(
    "change",
    [
        {"base_image": "other"},
        {"python": "3.12"},
        {"packages": ("torch==1",)},
        {"test_packages": ("expecttest",)},
        {"system_packages": ("g++",)},
        {"indexes": {}},
        {"platform": Platform("linux", "arm64")},
    ],
    ids=str,
)
def test_what_is_in_the_image_changes_its_tag(change):
    assert tag(**change) != tag()


def test_nothing_else_does(tmp_path):
    login = {"torch": "https://me:secret@vendor.example"}
    assert tag(id="torch_cpu-2", env={"A": "1"}, suite=tmp_path, memory="1g", runner=("x",), indexes=login) == tag()


def test_another_name_changes_only_the_repository():
    assert tag(device="lazy") == tag().replace("torch_cpu", "torch_lazy")


def test_a_registry_prefix_applies_to_the_matrixs_bases_only():
    mirror = Settings(base_registry="mirror.example")
    assert base_names(CELL, mirror) == ["mirror.example/python:3.11-slim", "mirror.example/library/python:3.11-slim"]
    assert base_names(dataclasses.replace(CELL, base_image="nvidia/cuda"), mirror) == ["mirror.example/nvidia/cuda"]
    assert base_names(CELL, dataclasses.replace(mirror, base_image=CELL.base_image)) == [CELL.base_image]
