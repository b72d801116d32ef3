"""Read an event of PyTorch's cross-repository CI relay, and print the step's output: the torch to install, if any.

The payload is untrusted text. Only a commit's hash is taken from it, and nothing else of it is printed.
"""

import json
import os
import re
from pathlib import Path
from typing import Any

from inputs import fail

UPSTREAM = "pytorch/pytorch"


def field(value: Any, path: str) -> Any:
    for name in path.split("."):
        if not isinstance(value, dict):
            return None
        value = value.get(name)
    return value


def commit_of(sent: Any) -> str | None:
    """None if there is nothing to test. matrix.yml tells the three forms apart by the same fields."""
    if field(sent, "head_sha"):  # the form in RFC-0050; the relay itself forwards GitHub's whole event
        return checked(field(sent, "head_sha"))
    if field(sent, "payload.repository.full_name") != UPSTREAM:
        fail(f"The event is not about {UPSTREAM}; give other dispatch events a type of their own.")
    if field(sent, "payload.pull_request"):
        if field(sent, "payload.action") == "closed":
            return None
        return checked(field(sent, "payload.pull_request.head.sha"))
    if field(sent, "payload.ref") != "refs/heads/main":
        return None
    return checked(field(sent, "payload.after"))


def checked(commit: Any) -> str:
    if not isinstance(commit, str) or not re.fullmatch("[0-9a-f]{40}", commit):
        fail("The event names no commit by its 40 hexadecimal digits; see docs/github.md for the forms that are read.")
    return commit


def main() -> None:
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    commit = commit_of(field(event, "client_payload"))
    if commit:
        print(f"install=torch@git+https://github.com/{UPSTREAM}@{commit}")


if __name__ == "__main__":
    main()
