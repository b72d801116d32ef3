"""The example matrices that workflows run, and the one that vendors start from."""

import pytest

from hookmatrix.matrix import load_cells
from hookmatrix.matrix.selection import Choice
from hookmatrix.run.options import RunOptions
from hookmatrix.run.preparation import prepare
from hookmatrix.settings import Settings
from support import ROOT, vendors_page


def cells_of(path):
    return load_cells(Settings(matrix=ROOT / path))


def test_the_cells_on_other_pythons_are_otherwise_the_built_in_ones():
    built_in = {cell.id: cell for cell in cells_of("matrix.yaml") if cell.device == "cpu"}
    others = cells_of("examples/pythons/matrix.yaml")

    assert sorted(cell.name for cell in others) == sorted([*built_in, *built_in])
    for cell in others:
        for key in ("requirements", "indexes", "system_packages", "needs", "env", "modes", "shm", "case_timeout"):
            assert getattr(cell, key) == getattr(built_in[cell.name], key), (cell.id, key)


def test_the_relays_cell_can_fetch_a_commit():
    (cell,) = cells_of("examples/relay/matrix.yaml")

    assert "git" in cell.system_packages


@pytest.mark.parametrize(
    ("listed", "install", "stays"),
    [
        ("torch-xyz", vendors_page.RUN[-1], False),
        ("Torch_XYZ", "torch-xyz-1.0.tar.gz", False),
        ("torch-xyz", "./source", False),
        ("torch-xyz", "torch-xyz==1.0", True),
        ("torch-xyz==0.9", vendors_page.RUN[-1], True),
        ("torch-xyz-tools", vendors_page.RUN[-1], True),
    ],
)
def test_no_index_is_asked_for_a_bare_name_that_the_vendors_file_supplies(
    tmp_path, monkeypatch, listed, install, stays
):
    monkeypatch.chdir(tmp_path)
    vendors_page.unpublished_wheel(tmp_path)
    (tmp_path / "torch-xyz-1.0.tar.gz").touch()
    (tmp_path / "source").mkdir()
    (tmp_path / "source/pyproject.toml").write_text('project.name = "torch_xyz"')
    (tmp_path / "matrix.yaml").write_text(vendors_page.MATRIX.replace("torch-xyz", listed))
    settings = Settings(install=(install,))

    prepared = prepare(Choice(*load_cells(settings)), RunOptions(settings=settings))

    assert list(prepared.cell.packages[1:]) == [listed] * stays
