"""Every setting, declared once for the command line, the environment and nox."""

from __future__ import annotations

import dataclasses
import math
import os
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hookmatrix.errors import UsageError, suggest
from hookmatrix.system import resources
from hookmatrix.system.platforms import Platform

ENGINES = ("auto", "docker", "podman", "venv", "host")


@dataclass(frozen=True)
class Shard:
    index: int
    count: int

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"

    @classmethod
    def parse(cls, text: str) -> Shard:
        match = re.fullmatch(r"(\d+)/(\d+)", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]) <= 256:
            raise ValueError(f'"{text}" is not a shard; write I/N with I from 1 to N and N up to 256, such as 1/4')
        return cls(int(match[1]), int(match[2]))


def _engine(text: str) -> str:
    if text.lower() not in ENGINES:
        raise ValueError(f'unknown engine "{text}"; {suggest(text, ENGINES)}')
    return text.lower()


def _seconds(text: str) -> float:
    if not re.fullmatch(r"[\d.]+", text) or text.count(".") > 1 or not 0 < float(f"0{text}") < math.inf:
        raise ValueError(f'"{text}" is not a time limit; give a number of seconds above 0')
    return float(text)


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise ValueError(f'"{text}" is not a seed; give a whole number from 0 to {2**32 - 1}')
    return int(text)


def _count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 256:
        raise ValueError(f'"{text}" is not a number of processes; give a whole number from 1 to 256')
    return int(text)


def _path(text: str) -> Path:
    return Path(text).expanduser().absolute()


def _prefix(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9\[][\w.:\[\]/-]*", text.lower()) or "://" in text:
        raise ValueError("a registry is HOST[:PORT][/PATH], with no scheme and no login; log in with `docker login`")
    return text.lower().rstrip("/")


def _url(text: str) -> str:
    if not re.fullmatch(r"https?://[^\s'\"|]+", text):
        raise ValueError("a mirror's address starts with http:// or https:// and holds no space or quote (write %27)")
    return text.rstrip("/")


def _cards(text: str) -> tuple[str, ...]:
    return tuple(card.strip() for card in text.split(",") if card.strip())


def _on_or_off(text: str) -> bool:
    if text.lower() in ("1", "true", "yes", "on"):
        return True
    if text.lower() in ("0", "false", "no", "off"):
        return False
    raise ValueError(f'"{text}" is neither on nor off; write true or false')


def _field(default: Any, metavar: str, help: str, parse: Callable[[str], Any] = str, *, repeat: bool = False) -> Any:
    metadata = {"metavar": metavar, "help": help, "parse": parse, "repeat": repeat}
    return dataclasses.field(default=default, metadata=metadata)


def _switch(help: str) -> Any:
    """A setting whose flag takes no value."""
    return _field(False, "", help, _on_or_off)


@dataclass(frozen=True, kw_only=True)
class Settings:
    matrix: Path | None = _field(None, "FILE", "the matrix (default: ./matrix.yaml, else the built-in one)", _path)
    engine: str = _field("auto", "NAME", f"where cells run: {', '.join(ENGINES)} (default: auto)", _engine)
    out: Path = _field(Path("reports"), "DIR", "the folder for results (default: reports)", _path)
    suite: Path | None = _field(None, "DIR", "a pytest folder to run in place of the hook suite", _path)
    install: tuple[str, ...] = _field((), "SPEC", "a wheel, a folder such as .[test], or requirements", repeat=True)
    quick: bool = _switch("run only the hook cases that catch the most in the least time")
    libraries: bool = _switch("run the cases of real libraries beside the hook suite")
    watch: bool = _switch("watch the hooks in your own suite; a finding fails its test")
    shard: Shard | None = _field(None, "I/N", "run one of N parts of each cell", Shard.parse)
    seed: int = _field(0, "N", "the seed for Python's hashing, random and NumPy (default: 0)", _seed)
    workers: int | None = _field(None, "N", "processes for each cell's cases (default: a share of the cores)", _count)
    case_timeout: float | None = _field(None, "SECONDS", "the time limit for one case", _seconds)
    cell_timeout: float | None = _field(None, "SECONDS", "the time limit for one cell's tests", _seconds)
    registry: str | None = _field(None, "PREFIX", "where cells' images are pulled from and pushed to", _prefix)
    base_image: str | None = _field(None, "IMAGE", "the base image for every cell")
    base_registry: str | None = _field(None, "PREFIX", "a registry mirror for the matrix's base images", _prefix)
    apt_mirror: str | None = _field(None, "URL", "the root that holds debian/ or ubuntu/, for builds", _url)
    conda_mirror: str | None = _field(None, "URL", "a mirror of conda-forge, for a base without the Python", _url)
    build_network: str | None = _field(None, "NAME", "the network that builds use, such as host")
    platform: Platform | None = _field(None, "OS/ARCH", "the images' platform (default: the engine's)", Platform.parse)
    chip: str | None = _field(None, "NAME", "the Ascend chip, such as 910b, a3 or 310p", str.lower)
    cards: tuple[str, ...] = _field((), "LIST", "the cards to lease, by the engine host's numbers, such as 0,1", _cards)
    device_root: Path = _field(Path("/"), "DIR", "where the host's /dev and drivers are found (default: /)", _path)
    lock_dir: Path | None = _field(None, "DIR", "the folder of card locks that all runners of a host share", _path)
    host_python: Path | None = _field(None, "FILE", "the host engine's interpreter (default: the current one)", _path)
    cache_dir: Path | None = _field(None, "DIR", "the folder for virtual environments and their caches", _path)
    saved_caches: Path | None = _field(None, "DIR", "a folder to restore compile caches from and save them to", _path)

    @property
    def matrix_file(self) -> Path:
        local = Path("matrix.yaml")
        return self.matrix or (local.absolute() if local.exists() else resources.DEFAULT_MATRIX)

    @property
    def cache(self) -> Path:
        import platformdirs  # slow to import, and `nox -l` does not need it

        return self.cache_dir or platformdirs.user_cache_path("hookmatrix")

    @classmethod
    def read(cls, flags: Mapping[str, Any] | None = None, environ: Mapping[str, str] = os.environ) -> Settings:
        """Take each setting from its flag, else from the environment. An empty variable counts as unset."""
        values: dict[str, Any] = {"out": _path("reports")}
        for field in dataclasses.fields(cls):
            given = (flags or {}).get(field.name)
            source = flag(field.name)
            text = environ.get(variable(field.name), "").strip()
            try:
                if given is None and text:
                    source = variable(field.name)
                    given = _split(text) if field.metadata["repeat"] else text
                if given == "":
                    raise ValueError("the value is empty; give one or leave the flag out")
                if given is not None:
                    parse = field.metadata["parse"]
                    values[field.name] = tuple(map(parse, given)) if field.metadata["repeat"] else parse(given)
            except ValueError as error:
                raise UsageError(f"{source}: {error}") from None
        return cls(**values)


SWITCHES = tuple(field.name for field in dataclasses.fields(Settings) if field.default is False)


def output_folder(flags: Mapping[str, Any]) -> Path | None:
    """The setting `out` alone, whatever is wrong with the others. None if it is wrong itself."""
    name = variable("out")
    try:
        return Settings.read({"out": flags.get("out")}, {name: os.environ.get(name, "")}).out
    except UsageError:
        return None


def _split(text: str) -> list[str]:
    """Several values in one variable: one path, one value a line, or words as a shell would split them."""
    if os.path.exists(text):  # noqa: PTH110  (Path.exists raises on an overlong name)
        return [text]
    return [line.strip() for line in text.splitlines() if line.strip()] if "\n" in text else shlex.split(text)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def variable(name: str) -> str:
    return f"HOOKMATRIX_{name.upper()}"
