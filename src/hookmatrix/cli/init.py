"""`hookmatrix init`."""

from __future__ import annotations

import argparse
import importlib.metadata
import json
import os
import re
import subprocess
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ruamel.yaml import YAML

from hookmatrix.errors import ExitCode, UsageError, suggest
from hookmatrix.settings import Settings
from hookmatrix.system import resources
from hookmatrix.system.files import replace_files

MATRIX = Path("matrix.yaml")
WORKFLOW = Path(".github/workflows/hookmatrix.yml")

_TEMPLATE = Path(__file__).resolve().parents[1] / "templates" / "workflow.yml"
_REPOSITORY = r"[A-Za-z0-9][\w-]*/[\w.-]+?"
_REF = r"\w[\w./+-]*"
_GITHUB = rf"(?:[a-z+]+://)?(?:[^/@]+@)?github\.com[:/](?P<repository>{_REPOSITORY})"
_NO_TOOL = (
    "the workflow gets hookmatrix from GitHub, and this copy does not say where; "
    "name the repository with --tool OWNER/REPO@REF, such as acme/hookmatrix@v1"
)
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
    if options.no_workflow and options.tool is not None:
        raise UsageError("--tool is for the workflow; leave out either it or --no-workflow")
    paths = [MATRIX] if options.no_workflow else [MATRIX, WORKFLOW]
    wanted = [path for path in paths if not os.path.lexists(path)]
    if not wanted:
        verb = "exists" if len(paths) == 1 else "exist"
        raise UsageError(f"{' and '.join(map(str, paths))} {verb} already; to have one written anew, move it away")
    if MATRIX not in wanted and (options.frameworks is not None or options.devices is not None):
        raise UsageError(f"{MATRIX} exists already, so --frameworks and --devices would do nothing; move it away")
    tool = _own_source() if options.tool is None else _parse(options.tool)
    if tool is None and MATRIX not in wanted:
        raise UsageError(_NO_TOOL)

    texts = {MATRIX: _matrix(options.frameworks, options.devices, tool)}
    if tool and not options.no_workflow:
        texts[WORKFLOW] = _workflow(tool)
    for path, text in texts.items():
        if path in wanted:
            replace_files(path.parent, {path.name: text.encode()})
            print(f"wrote {path}")
        else:
            print(f"kept {path}, which exists already")

    if WORKFLOW in wanted and tool:
        print(f"The workflow gets hookmatrix from {tool.repository}@{tool.ref}, which must be public on GitHub.")
        print(f'Next: trim {MATRIX} to the cells you need, commit both files, and require the check "hooks / merge".')
        return ExitCode.OK
    if WORKFLOW in wanted:
        print(f"No workflow was written: {_NO_TOOL}.")
    print("Next: `hookmatrix list` shows the cells, and `hookmatrix run` runs them.")
    return ExitCode.OK


def _matrix(frameworks: str | None, devices: str | None, tool: Tool | None) -> str:
    """The built-in matrix without the blocks that were not chosen. It is cut as text, which keeps its comments."""
    text = resources.DEFAULT_MATRIX.read_text(encoding="utf-8")
    known = YAML(typ="base").load(text)
    kept = {
        "frameworks": _chosen("framework", frameworks, known["frameworks"]),
        "devices": _chosen("device", devices, known["devices"]),
    }
    kept["cells"] = [f"{framework}_{device}" for framework in kept["frameworks"] for device in kept["devices"]]
    for section, names in kept.items():
        for name in known[section].keys() - names:
            text = re.sub(rf"(?m)^  {name}:.*\n(?:    .*\n)*", "", text)
    text = text.removesuffix("\ncells:\n")
    return _MATRIX_HEAD.format(docs=tool.docs if tool else "docs/ in hookmatrix's source") + text


def _chosen(noun: str, given: str | None, known: Collection[str]) -> list[str]:
    if given is None:
        return list(known)
    names = re.findall(r"[^\s,]+", given.lower())
    if not names:
        raise UsageError(f"--{noun}s is empty; choose from {', '.join(known)}")
    for name in names:
        if name not in known:
            raise UsageError(f'--{noun}s: the built-in matrix has no {noun} "{name}"; {suggest(name, known)}')
    return names


def _workflow(tool: Tool) -> str:
    default = _git(Path.cwd(), "symbolic-ref", "--short", "refs/remotes/origin/HEAD").removeprefix("origin/")
    branch = default or _git(Path.cwd(), "symbolic-ref", "--short", "HEAD") or "main"
    values = {"repository": tool.repository, "ref": tool.ref, "docs": tool.docs, "branch": json.dumps(branch)}
    return re.sub(r"<(\w+)>", lambda match: values[match[1]], _TEMPLATE.read_text(encoding="utf-8"))


def _parse(text: str) -> Tool:
    match = re.fullmatch(rf"({_REPOSITORY})@({_REF})", text, re.ASCII)
    if not match:
        raise UsageError("--tool takes OWNER/REPO@REF, such as acme/hookmatrix@v1; REF is a commit, a tag or a branch")
    return Tool(match[1], match[2])


def _own_source() -> Tool | None:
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
    return tool


def _of_checkout(folder: Path) -> Tool | None:
    # Without a .git of its own, git would answer for the repository around the folder.
    if not (folder / ".git").exists():
        return None
    commit = _git(folder, "rev-parse", "--verify", "HEAD")
    if not commit:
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
