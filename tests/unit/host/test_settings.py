from pathlib import Path

import pytest

from hookmatrix.cli.parser import parse
from hookmatrix.errors import UsageError
from hookmatrix.settings import Settings, Shard


def test_a_flag_beats_its_variable_on_either_side_of_the_command():
    options = parse(["--engine", "venv", "run", "a", "--shard=2/3", "b", "--", "-k", "x"])
    environ = {"HOOKMATRIX_ENGINE": "docker", "HOOKMATRIX_CASE_TIMEOUT": "1.5", "HOOKMATRIX_REGISTRY": ""}
    settings = Settings.read(vars(options), environ)
    assert (settings.engine, settings.shard, settings.case_timeout, settings.registry) == (
        "venv",
        Shard(2, 3),
        1.5,
        None,
    )
    assert (options.cells, options.pytest_args) == (["a", "b"], ["-k", "x"])
    assert settings.out == Path.cwd() / "reports"


def test_several_installs_fit_in_one_variable(tmp_path):
    spaced = tmp_path / "my build.whl"
    spaced.touch()

    def installs(text):
        return Settings.read(None, {"HOOKMATRIX_INSTALL": text}).install

    assert installs("a.whl 'b >= 2'") == installs("a.whl\nb >= 2\n") == ("a.whl", "b >= 2")
    assert installs(str(spaced)) == (str(spaced),)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("ENGINE", "dokcer", 'did you mean "docker"'),
        ("SHARD", "0/2", "I from 1 to N"),
        ("SHARD", "3/2", "I from 1 to N"),
        ("CASE_TIMEOUT", "0", "above 0"),
        ("CELL_TIMEOUT", "nan", "above 0"),
        ("SEED", "-1", "whole number"),
        ("REGISTRY", "https://me:secret@registry.example", "no scheme and no login"),
        ("APT_MIRROR", "mirror.example", "starts with http"),
        ("PLATFORM", "windows/amd64", "unknown platform"),
    ],
)
def test_a_bad_value_names_its_variable(name, value, message):
    with pytest.raises(UsageError, match=f"^HOOKMATRIX_{name}: .*{message}"):
        Settings.read(None, {f"HOOKMATRIX_{name}": value})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("run --engin venv", 'did you mean "--engine"'), ("run -k x", "go after --"), ("build -- -k x", "runs no tests")],
)
def test_a_bad_argument_exits_2_with_a_hint(arguments, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        parse(arguments.split())
    assert message in capsys.readouterr().err
