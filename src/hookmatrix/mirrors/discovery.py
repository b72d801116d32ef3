"""Read the user's pip and uv settings. Where both name one thing, uv's wins; lists are joined."""

from __future__ import annotations

import ast
import contextlib
import functools
import netrc
import os
import re
import subprocess
import sys
import urllib.parse
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hookmatrix.errors import UsageError
from hookmatrix.mirrors.sources import Sources, local_path
from hookmatrix.system import redaction

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_PIP_UNUSED = (
    *("constraint", "build-constraint", "requirement", "client-cert", "keyring-provider"),
    *("pre", "no-binary", "only-binary", "require-hashes", "uploaded-prior-to"),
)
_UV_UNUSED = (
    *("constraint", "constraint-dependencies", "override", "override-dependencies", "keyring-provider"),
    *("index-strategy", "exclude-newer", "prerelease", "resolution", "torch-backend"),
)
_CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
# `pip config get` cannot serve: it reads only one of pip's files.
_PRINT_PIP_SETTING = """
import sys
from pip._internal.configuration import Configuration
configuration = Configuration(isolated=False)
configuration.load()
print(configuration.get_value(sys.argv[1]))
"""


@functools.cache
def user_sources() -> Sources:
    return discover(os.environ)


def discover(environ: Mapping[str, str]) -> Sources:
    pip, uv = _pip_settings(environ), _uv_settings(environ)
    notes = [f"pip's {name} setting is not applied" for name in _PIP_UNUSED if pip.get(name)]
    notes += [f"uv's {name} setting is not applied" for name in _UV_UNUSED if uv.get(name)]
    notes += ["SSL_CLIENT_CERT does not reach builds"] if environ.get("SSL_CLIENT_CERT") else []

    indexes = [entry for entry in uv["index"] if not entry.get("explicit")]
    notes += [
        f"uv's explicit index {entry.get('name')} is not applied" for entry in uv["index"] if entry not in indexes
    ]
    flat = [_uv_url(entry, environ) for entry in indexes if entry.get("format") == "flat"]
    indexes = [entry for entry in indexes if entry.get("format") != "flat"]
    defaults = [_uv_url(entry, environ) for entry in indexes if entry.get("default")]
    mains = list(dict.fromkeys(filter(None, [*defaults[:1], uv.get("index-url"), pip.get("index-url")])))
    notes += [f"the index {redaction.without_login(url)} is not applied: uv's comes first" for url in mains[1:]]

    extras = [_uv_url(entry, environ) for entry in indexes if not entry.get("default")]
    extras += [*uv["extra-index-url"], *pip.get("extra-index-url", "").split()]
    links = [*flat, *uv["find-links"], *pip.get("find-links", "").split()]
    proxies = {name: url for name in _PROXIES if (url := environ.get(name) or environ.get(name.upper()))}
    proxies |= dict.fromkeys(_PROXIES[:2], pip["proxy"]) if pip.get("proxy") else {}
    bundle = next(filter(None, [pip.get("cert"), *map(environ.get, _CA_VARIABLES)]), None)
    if bundle and not Path(bundle).expanduser().is_file():
        notes.append(f"the CA bundle {bundle} is not applied: it is not a file")
        bundle = None

    def usable(locations: list[str]) -> tuple[str, ...]:
        absent = [location for location in locations if (path := local_path(location)) and not path.exists()]
        notes.extend(f"{location} is not applied: there is no such folder" for location in absent)
        return tuple(dict.fromkeys(_with_netrc(url, environ) for url in locations if url not in absent))

    sources = Sources(
        index=_with_netrc(mains[0], environ) if mains else None,
        extra_indexes=usable(extras),
        extra_indexes_from_pip=bool(pip.get("extra-index-url")),
        find_links=usable(links),
        no_index=any(str(tool.get("no-index")).lower() in ("1", "true", "yes", "on") for tool in (pip, uv)),
        trusted_hosts=tuple(dict.fromkeys([*uv["allow-insecure-host"], *pip.get("trusted-host", "").split()])),
        ca_bundle=Path(bundle).expanduser().absolute() if bundle else None,
        proxies={name: _with_scheme(name, value) for name, value in proxies.items()},
        timeout=environ.get("UV_HTTP_TIMEOUT") or pip.get("timeout") or pip.get("default-timeout"),
        notes=tuple(notes),
    )
    for address in sources.addresses:
        redaction.remember(address)
    return sources


def _with_scheme(variable: str, proxy: str) -> str:
    """A proxy may be written as user:password@host. Only as a whole address is its login found and masked."""
    if variable == "no_proxy" or "://" in proxy:
        return proxy
    return f"http://{proxy}"


def _pip_settings(environ: Mapping[str, str]) -> dict[str, str]:
    """Ask pip, which knows its own files on every system."""
    listing = _ask_pip(environ, "-m", "pip", "config", "list")
    entries = re.findall(r"^(global|install|:env:)\.([\w-]+)=(.*)$", listing, re.MULTILINE)
    entries.sort(key=lambda entry: ["global", "install", ":env:"].index(entry[0]))
    settings = {name: ast.literal_eval(value) for _, name, value in entries}
    sections = {name: section for section, name, _ in entries}
    for name, section in sections.items():
        # A newer pip lists the value of each file, in the order of the files' names and not of their precedence.
        if len({entry for entry in entries if entry[:2] == (section, name)}) > 1:
            settings[name] = _ask_pip(environ, "-c", _PRINT_PIP_SETTING, f"{section}.{name}").strip()
    return settings


def _ask_pip(environ: Mapping[str, str], *arguments: str) -> str:
    command = [sys.executable, *arguments]
    answer = subprocess.run(command, env=dict(environ) | {"PYTHONUTF8": "1"}, capture_output=True, encoding="utf-8")
    if answer.returncode:
        cause = (answer.stderr or answer.stdout).strip()
        raise UsageError(f"pip's settings cannot be read; mend them and check with `pip config list`:\n{cause}")
    return answer.stdout


def _uv_settings(environ: Mapping[str, str]) -> dict[str, Any]:
    lists = ("index", "extra-index-url", "find-links", "allow-insecure-host")
    settings: dict[str, Any] = {name: [] for name in lists}
    for layer in (_uv_environment(environ), *_uv_files(environ)):
        for name, value in layer.items():
            if name in lists:
                settings[name] += value
            else:
                settings.setdefault(name, value)
    return settings


def _uv_environment(environ: Mapping[str, str]) -> dict[str, Any]:
    def entry(text: str, *, default: bool = False) -> dict[str, Any]:
        match = re.fullmatch(r"(?:([\w.-]+)=)?(.*)", text)
        assert match
        return {"name": match[1], "url": match[2], "default": default}

    main = environ.get("UV_DEFAULT_INDEX") or environ.get("UV_INDEX_URL")
    return {
        "index": [*([entry(main, default=True)] if main else []), *map(entry, environ.get("UV_INDEX", "").split())],
        "extra-index-url": environ.get("UV_EXTRA_INDEX_URL", "").split(),
        "find-links": [link for link in environ.get("UV_FIND_LINKS", "").split(",") if link],
        "allow-insecure-host": environ.get("UV_INSECURE_HOST", "").split(),
    } | {name: value for name in _UV_UNUSED if (value := environ.get(f"UV_{name.upper().replace('-', '_')}"))}


def _uv_files(environ: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    """uv's configuration files, the most binding first: the project's, the user's, the system's."""
    if named := environ.get("UV_CONFIG_FILE"):
        yield _uv_file(Path(named))
    elif environ.get("UV_NO_CONFIG", "").lower() not in ("1", "true", "yes", "on"):
        near = [folder / name for folder in (Path.cwd(), *Path.cwd().parents) for name in ("uv.toml", "pyproject.toml")]
        user = environ.get("XDG_CONFIG_HOME") or Path(environ.get("HOME", "/"), ".config")
        system = [*environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":"), "/etc"]
        for paths in (near, [Path(user, "uv/uv.toml")], [Path(folder, "uv/uv.toml") for folder in system]):
            yield next(filter(None, (_uv_file(path) for path in paths if os.access(path, os.R_OK))), {})


def _uv_file(path: Path) -> dict[str, Any]:
    try:
        table: dict[str, Any] = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"uv's settings in {path} cannot be read ({error}); mend the file") from None
    if path.name == "pyproject.toml":
        table = dict(table.get("tool", {}).get("uv", {}))
    table |= table.get("pip", {})
    if links := table.get("find-links"):
        table["find-links"] = [link if "://" in link else str(path.parent / Path(link).expanduser()) for link in links]
    return table


def _uv_url(entry: Mapping[str, Any], environ: Mapping[str, str]) -> str:
    prefix = "UV_INDEX_" + re.sub(r"\W", "_", entry.get("name") or "").upper()
    return _with_login(entry["url"], environ.get(f"{prefix}_USERNAME"), environ.get(f"{prefix}_PASSWORD"))


def _with_netrc(url: str, environ: Mapping[str, str]) -> str:
    """A build cannot see the user's .netrc, so its login travels in the address."""
    with contextlib.suppress(OSError, netrc.NetrcParseError, ValueError):
        logins = netrc.netrc(environ.get("NETRC") or Path(environ.get("HOME", "/"), ".netrc"))
        if login := logins.hosts.get(urllib.parse.urlsplit(url).hostname or ""):
            return _with_login(url, login[0], login[2])
    return url


def _with_login(url: str, user: str | None, password: str | None) -> str:
    if not (user or password) or url != redaction.without_login(url):
        return url
    login = ":".join(urllib.parse.quote(part or "", safe="") for part in (user, password))
    return url.replace("://", f"://{login}@", 1)
