"""Which variables are secrets, and the forms in which one is found."""

import base64
import json
import textwrap
import urllib.parse

import pytest

from hookmatrix.reports import folder
from hookmatrix.system import redaction
from hookmatrix.system.secrets import is_secret
from support.results import case, cell

TOKEN = "Zq7vK2mW9xR4tB8nC5yH3jL6pD1sF0gA"
MASK = "****(MY_TOKEN)"


@pytest.fixture
def secret(monkeypatch):
    """Sets the caller's only secret."""

    def set_to(value, name="MY_TOKEN"):
        monkeypatch.setattr(redaction, "_known", set())
        with monkeypatch.context() as patch:
            patch.setattr("os.environ", {name: value})
            redaction.remember_variables()

    return set_to


@pytest.mark.parametrize(
    "name",
    ["HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "MYSQL_PWD", "WANDB_API_KEY", "GH_PAT", "npm_config__auth"],
)
def test_a_name_marks_a_secret(name):
    assert is_secret(name, "plain words")


@pytest.mark.parametrize("value", [TOKEN, "hf_" + "a" * 30, "-----BEGIN PRIVATE KEY-----\nabc"])
def test_so_does_the_look_of_a_value(value):
    assert is_secret("ANYTHING", value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TOKENIZERS_PARALLELISM", "parallel"),
        ("MAX_TOKENS", "1000000"),
        ("PWD", "/some/where"),
        ("PATH", "/usr/bin:/bin"),
        ("GIT_AUTHOR_NAME", "Somebody"),
        ("GITHUB_SHA", "0123456789abcdef" * 2),
        ("GOOGLE_APPLICATION_CREDENTIALS", __file__),
    ],
)
def test_a_setting_is_no_secret(name, value):
    assert not is_secret(name, value)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        (f"a {TOKEN} b {TOKEN}", f"a {MASK} b {MASK}"),
        (f"assert '{TOKEN[:12]}...{TOKEN[-13:]}' == ''", f"assert '{MASK}...{MASK}' == ''"),
        (f"<{TOKEN[3:11]}>", f"<{MASK}>"),
        ("\n".join(textwrap.wrap(TOKEN, 5)), MASK),
        ("\nE   ".join(textwrap.wrap(TOKEN, 15)), MASK),
    ],
)
def test_a_secret_is_found_when_cut_or_wrapped(secret, text, masked):
    secret(TOKEN)
    assert redaction.redact_output(text) == masked


@pytest.mark.parametrize("quote", [repr, json.dumps, urllib.parse.quote_plus, lambda value: str(value.encode())])
def test_a_secret_is_found_when_quoted(secret, quote):
    secret(value := 'pä\\ss"wö\nrd')
    assert redaction.redact(quote(value)).strip("b'\"") == MASK


@pytest.mark.parametrize("user", ["me", "you", "them"])
def test_a_secret_is_found_in_a_basic_login(secret, user):
    secret(TOKEN)
    header = base64.b64encode(f"{user}:{TOKEN}".encode()).decode()
    assert header[12:20] not in redaction.redact_output(header)


def test_each_line_of_a_long_secret_is_found(secret):
    secret("first line\n" + "x" * 300 + "\nlast line")
    assert redaction.redact("1: last line") == f"1: {MASK}"


def test_the_password_in_any_variables_address_is_a_secret_but_a_user_is_not(secret):
    secret("postgres://me:a-password@host/db", name="DATABASE")
    assert redaction.redact("denied: a-password") == "denied: ****"
    secret("ssh://builder@host", name="DOCKER_HOST")
    assert redaction.redact("the builder") == "the builder"


def test_a_word_in_a_secret_does_not_rename_a_case(secret):
    secret("my-backward-password")
    assert redaction.redact("test_backward_hooks") == "test_backward_hooks"


def test_neither_a_hunts_script_nor_a_vendors_log_gets_a_secret(secret, tmp_path):
    secret(TOKEN)
    finding = case("finding", "fail", observation={"script": f"# {TOKEN}"})
    folder.write_cell(tmp_path, cell("torch_cpu", finding), "", {"driver.log": b"\xff" + TOKEN.encode()})

    assert (tmp_path / "torch_cpu/findings/finding.py").read_text() == f"# {MASK}"
    assert (tmp_path / "torch_cpu/vendor-logs/driver.log").read_bytes() == b"\xff" + MASK.encode()
