import pytest

from hookmatrix.run.hints import hints

NO_OPERATOR = "RuntimeError: operator torchvision::nms does not exist"


@pytest.fixture
def suite(tmp_path, monkeypatch):
    for name in ("project/tests/data/input.txt", "project/weights/small.bin", "me/.cache/model.bin"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    return tmp_path / "project/tests"


def missing(name):
    return f"FileNotFoundError: [Errno 2] No such file or directory: '{name}'"


@pytest.mark.parametrize(
    "failure",
    [
        missing("tests/data/input.txt"),
        missing("weights/small.bin"),
        missing("../weights/small.bin"),
        missing("/tmp/hookmatrix/suite/weights/small.bin"),
        "FileNotFoundError: tests/data/input.txt not found.",
    ],
)
def test_a_file_of_the_project_that_the_suite_missed(suite, failure):
    (hint,) = hints(f"{failure}\n{failure}", suite, {})
    assert hint.endswith("--suite . -- tests")


def test_a_file_of_the_users_home_or_machine(suite, tmp_path):
    (hint,) = hints(missing("/tmp/hookmatrix/home/.cache/model.bin"), suite, {})
    assert "~/.cache/model.bin is in your home folder" in hint
    (hint,) = hints(missing(tmp_path / "me/.cache/model.bin"), suite, {})
    assert "add its folder to `mounts`" in hint


@pytest.mark.parametrize(
    "name", ["tests/data/typo.txt", "/tmp/hookmatrix/suite/tests/data/input.txt", "data/input.txt", "x" * 5000]
)
def test_no_hint_for_a_file_that_the_user_lacks_too_or_that_was_copied(suite, name):
    assert hints(missing(name), suite, {}) == []


def test_a_library_for_another_build_of_torch(suite):
    (hint,) = hints(NO_OPERATOR, suite, {"torch": "2.13.0+cpu", "torchvision": "0.28.0"})
    assert "torchvision 0.28.0 was built for another torch than the cell's 2.13.0+cpu" in hint
    assert "torchvision==0.28.0+cpu" in hint


def test_a_library_for_another_release_of_torch(suite):
    (hint,) = hints(NO_OPERATOR, suite, {"torch": "2.13.0+cpu", "torchvision": "0.25.0+cpu"})
    assert "install the release of torchvision that goes with it" in hint
