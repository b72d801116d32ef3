"""Which exceptions count as the same symptom."""

import pytest

from hookmatrix_cell.hunt.execution import Execution
from hookmatrix_cell.hunt.symptoms import symptom_of
from hookmatrix_cell.programs.model import Program
from hookmatrix_cell.programs.reference.prediction import Prediction


def symptom(message):
    prediction = Prediction(checks={}, traits=[], exercises_a_hook=True)
    return symptom_of(Program(()), prediction, Execution(exception="RuntimeError", message=message))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("hook 'first' of Block1 failed", "hook 'second' of Block12 failed"),
        ("output 1 ({0:  1 -2", "output 1 ({0: -1.0000 -4.0000"),
        ("got [ 3  0] for it", "got [ 144     0    1] for it"),
    ],
)
def test_names_and_numbers_make_no_other_symptom(one, other):
    assert symptom(one) == symptom(other)


def test_other_words_make_another_symptom():
    assert symptom("output 1 2 is a view") != symptom("output 1 2 is a leaf")
