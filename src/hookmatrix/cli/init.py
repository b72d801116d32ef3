"""`hookmatrix init`."""

from __future__ import annotations

import argparse
import importlib.metadata
import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from hookmatrix.errors import ExitCode, UsageError
from hookmatrix.settings import Settings
from hookmatrix.system import resources
from hookmatrix.system.files import replace_files

MATRIX = Path("matrix.yaml")
WORKFLOW = Path(".github/workflows/hookmatrix.yml")

_TEMPLATE = Path(__file__).resolve().parents[1] / "templates" / "workflow.yml"
_REPOSITORY = r"[A-Za-z0-9][\w-]*/[\w.-]+?"
_REF = r"\w[\w./+-]*"
_GITHUB = rf"(?:[a-z+]+://)?(?:[^/@]+@)?github\.com[:/](?P<repository>{_REPOSITORY})"
_MATRIX_HEAD = """\
# Each framework under `frameworks` runs on each device under `devices`. To drop one, delete it there and under `cells`.
# `hookmatrix list` shows the cells. To run your own pytest folder in them, add `suite: FOLDER`.
# On GitHub, `runner` gives a cell's runner labels. The manual: {docs}
#
"""


@dataclass(frozen=True)
class Tool:
    repository: str
    ref: str

    @property
    def docs(self) -> str:
        return f"https://github.com/{self.repository}/tree/{self.ref}/docs"


def run(options: argparse.Namespace, settings: Settings) -> ExitCode:
    wanted = [path for path in (MATRIX, WORKFLOW) if not os.path.lexists(path)]
    if not wanted:
        raise UsageError(f"{MATRIX} and {WORKFLOW} exist already; to have one written anew, move it away")
    tool = _own_source() if options.tool is None else _parse(options.tool)
    matrix = _MATRIX_HEAD.format(docs=tool.docs) + resources.DEFAULT_MATRIX.read_text(encoding="utf-8")
    for path, text in {MATRIX: matrix, WORKFLOW: _workflow(tool)}.items():
        if path in wanted:
            replace_files(path.parent, {path.name: text.encode()})
        print(f"wrote {path}" if path in wanted else f"kept {path}, which exists already")
    if WORKFLOW in wanted:
        print(f"The workflow gets hookmatrix from {tool.repository}@{tool.ref}, which must be public on GitHub.")
    print(f'Next: trim {MATRIX} to the cells you need, commit both files, and require the check "hooks / merge".')
    return ExitCode.OK


def _workflow(tool: Tool) -> str:
    default = _git(Path.cwd(), "symbolic-ref", "--short", "refs/remotes/origin/HEAD").removeprefix("origin/")
    branch = default or _git(Path.cwd(), "symbolic-ref", "--short", "HEAD") or "main"
    values = {"repository": tool.repository, "ref": tool.ref, "docs": tool.docs, "branch": json.dumps(branch)}
    return re.sub(r"<(\w+)>", lambda match: values[match[1]], _TEMPLATE.read_text(encoding="utf-8"))


def _parse(text: str) -> Tool:
    if not (match := re.fullmatch(rf"({_REPOSITORY})@({_REF})", text, re.ASCII)):
        raise UsageError("--tool takes OWNER/REPO@REF, such as acme/hookmatrix@v1; REF is a commit, a tag or a branch")
    return Tool(match[1], match[2])


def _own_source() -> Tool:
    """Where this copy of hookmatrix came from, by the installer's record (PEP 610)."""
    try:
        record = json.loads(importlib.metadata.distribution("hookmatrix").read_text("direct_url.json") or "{}")
    except (importlib.metadata.PackageNotFoundError, ValueError):
        record = {}
    url, tool = record.get("url", ""), None
    if "vcs_info" in record:
        tool = _on_github(url, record["vcs_info"]["commit_id"])
    elif match := re.fullmatch(rf"{_GITHUB}/archive/(?:refs/\w+/)?(?P<ref>{_REF})\.(?:zip|tar\.gz)", url):
        tool = Tool(match["repository"], match["ref"])
    elif "dir_info" in record:
        tool = _of_checkout(Path(unquote(urlsplit(url).path)))
    elif not record:
        tool = _of_checkout(resources.DEFAULT_MATRIX.parent)
    if tool is None:
        raise UsageError(
            "the workflow gets hookmatrix from GitHub, and this copy does not say where; "
            "name the repository with --tool OWNER/REPO@REF, such as acme/hookmatrix@v1"
        )
    return tool


def _of_checkout(folder: Path) -> Tool | None:
    # Without a .git of its own, git would answer for the repository around the folder.
    if not (folder / ".git").exists() or not (commit := _git(folder, "rev-parse", "--verify", "HEAD")):
        return None
    remotes = sorted(_git(folder, "remote").split(), key=lambda name: name != "origin")
    tools = (_on_github(_git(folder, "config", f"remote.{name}.url"), commit) for name in remotes)
    return next(filter(None, tools), None)


def _on_github(url: str, commit: str) -> Tool | None:
    match = re.fullmatch(rf"{_GITHUB}(?:\.git)?/?", url)
    return Tool(match["repository"], commit) if match else None


def _git(folder: Path, *arguments: str) -> str:
    try:
        output = subprocess.check_output(["git", "-C", folder, *arguments], stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        return ""
    return output.decode(errors="replace").strip()
