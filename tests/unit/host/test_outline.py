"""Reading large results a piece at a time."""

import json

import pytest

from hookmatrix.results import outline
from hookmatrix.results.codec import UnreadableError, decode, encode
from hookmatrix.results.model import Results
from support.results import case, cell

TEXT = 'é☃ "cases":[ ],{"id":"'


def encoded(observed=TEXT):
    cases = [case(f"c{n}", "fail", reason=TEXT, observed=observed, retries=n, nodeid="libraries/a") for n in range(5)]
    return encode(Results(cells=[cell("torch_cpu", *cases), cell("torch_npu"), cell("paddle_cpu", *cases)]))


@pytest.fixture(autouse=True, params=[1, 400, 100_000])
def piece_size(request, monkeypatch):
    monkeypatch.setattr(outline, "_PIECE_BYTES", request.param)


def test_only_the_details_of_unwanted_cases_are_lost():
    expected = decode(encoded(), "file")
    for each in [each for one in expected.cells for each in one.cases if each.id != "c3"]:
        each.observed = None
    assert outline.OutlineReader(lambda each: each["id"] == "c3").decode(encoded(), "file") == expected


@pytest.mark.parametrize(
    "data",
    [
        encoded({"cases": [{"id": "a", "mode": None, "outcome": "pass"}] * 9}),
        json.dumps(json.loads(encoded()), indent=1).encode(),
        encoded().decode().encode("utf-16"),
    ],
    ids=["values like cases", "indented", "utf-16"],
)
def test_any_whole_file_reads_as_it_does_at_once(data):
    assert outline.OutlineReader(lambda _: True).decode(data, "file") == decode(data, "file")


def test_a_list_of_the_same_size_is_not_taken_for_one_that_was_read():
    reader = outline.OutlineReader(lambda _: False)
    for outcome in ("pass", "fail"):
        data = encode(Results(cells=[cell("torch_cpu", case("a", outcome))]))
        assert reader.decode(data, "file").cells[0].cases == [case("a", outcome)]


def test_a_damaged_file_is_refused():
    whole = encoded().strip()
    for data in [whole.replace(b'"fail"', b'"fine"'), *(whole[:size] for size in range(1, len(whole), 37))]:
        with pytest.raises(UnreadableError, match="not a whole results file"):
            outline.OutlineReader(lambda _: False).decode(data, "file")
