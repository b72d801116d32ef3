"""The hook suite takes a second card for its cases on two ranks, but never waits for it."""

import contextlib
import json

import pytest

from hookmatrix.engines import Connector
from hookmatrix.matrix import load_cells
from hookmatrix.matrix.selection import Choice
from hookmatrix.results.merging import merge
from hookmatrix.results.model import Definition
from hookmatrix.run.availability import cards_here
from hookmatrix.run.cards import leased
from hookmatrix.run.options import RunOptions
from hookmatrix.run.preparation import prepare
from hookmatrix.run.progress import progress
from hookmatrix.settings import Settings
from hookmatrix.system.cancellation import Cancellation
from hookmatrix.system.task import Task
from hookmatrix_cell.protocol.outcomes import NO_SECOND_CARD
from support.results import case, cell


@pytest.fixture
def lease(tmp_path):
    """Leases on a host with three cards. They last until the test ends."""
    (tmp_path / "dev").mkdir()
    for number in range(3):
        (tmp_path / f"dev/davinci{number}").touch()
    (tmp_path / "own").mkdir()
    (tmp_path / "own/test_it.py").write_text("def test_it(): pass")
    settings = Settings(
        matrix=tmp_path / "matrix.yaml", engine="host", device_root=tmp_path, lock_dir=tmp_path / "locks"
    )
    connector = Connector(settings, print)

    def take(hunt_minutes=None, **keys):
        matrix = {"schema": 1, "devices": "npu", "frameworks": {"torch": {"packages": "torch"} | keys}}
        settings.matrix.write_text(json.dumps(matrix))
        (only,) = load_cells(settings)
        prepared = prepare(Choice(only), RunOptions(settings=settings, hunt_minutes=hunt_minutes))
        cards = cards_here(only, settings, connector)
        task = Task(only.id, board, Cancellation())
        held, _ = stack.enter_context(leased(prepared, cards, settings, connector.engine(), task))
        return list(map(str, held))

    with progress(live=False) as board, contextlib.ExitStack() as stack:
        yield take


def test_the_first_cell_gets_two_cards_and_the_next_starts_with_the_one_that_is_left(lease):
    assert [lease(), lease()] == [["0", "1"], ["2"]]


@pytest.mark.parametrize("keys", [{"card_count": 1}, {"suite": "own"}, {"hunt_minutes": 1}])
def test_other_cells_leave_the_second_card_alone(lease, keys):
    assert lease(**keys) == ["0"]


@pytest.mark.parametrize(("card_count", "refused"), [(1, False), (2, True)])
def test_shards_may_differ_in_a_spare_card_alone_and_say_what_did_not_run(card_count, refused):
    shared = {"definition": Definition(hash="", card_count=card_count)}
    one = cell(
        "torch_npu", case("a"), case("b", "skipped", reason=NO_SECOND_CARD), shard="1/2", cards_leased=1, **shared
    )
    two = cell("torch_npu", case("c"), shard="2/2", cards_leased=2, **shared)

    (joined,) = merge([one, two]).cells

    assert ("differ in cards leased" in joined.reason) == refused
    assert "did not run 1 of its cases, which need a second card" in joined.notes
