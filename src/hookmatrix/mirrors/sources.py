"""Where packages come from, and how to tell that to pip and to uv."""

from __future__ import annotations

import urllib.parse
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Sources:
    index: str | None = None
    extra_indexes: tuple[str, ...] = ()
    extra_indexes_from_pip: bool = False
    """pip's users expect a later index to serve the versions that an earlier one lacks."""
    vendor_indexes: Mapping[str, str] = field(default_factory=dict)
    """By the package that names each."""
    find_links: tuple[str, ...] = ()
    no_index: bool = False
    trusted_hosts: tuple[str, ...] = ()
    ca_bundle: Path | None = None
    proxies: Mapping[str, str] = field(default_factory=dict)
    """By variable: http_proxy, https_proxy, all_proxy and no_proxy."""
    timeout: str | None = None
    notes: tuple[str, ...] = ()
    """One line for each of the user's settings that does not apply."""

    @property
    def folders(self) -> list[Path]:
        return [path for link in self.find_links if (path := local_path(link))]

    @property
    def addresses(self) -> list[str]:
        indexes = [*filter(None, [self.index]), *self.extra_indexes, *self._vendors]
        return [*indexes, *self.find_links, *self.proxies.values()]

    @property
    def _vendors(self) -> list[str]:
        return list(dict.fromkeys(self.vendor_indexes.values()))

    @property
    def _links(self) -> list[str]:
        """One package's page of an index is a find-links page, which serves that package alone."""
        pages = [f"{index.rstrip('/')}/{package}/" for package, index in self.vendor_indexes.items()]
        return [*map(_as_url, self.find_links), *pages]

    def pip_variables(self) -> dict[str, str]:
        return self._with_proxies(
            PIP_INDEX_URL=self.index,
            PIP_EXTRA_INDEX_URL=" ".join(map(_as_url, self.extra_indexes)),
            PIP_FIND_LINKS=" ".join(self._links),
            # pip's indexes have no order, so our scripts add these only after an attempt without them has failed.
            VENDOR_INDEXES=" ".join(self._vendors),
            PIP_NO_INDEX="1" if self.no_index else None,
            PIP_TRUSTED_HOST=" ".join(self.trusted_hosts),
            PIP_CERT=self.ca_bundle,
            SSL_CERT_FILE=self.ca_bundle,
            PIP_DEFAULT_TIMEOUT=self.timeout,
            PIP_DISABLE_PIP_VERSION_CHECK="1",
            PIP_NO_INPUT="1",
        )

    def uv_variables(self) -> dict[str, str]:
        """With `uv_arguments`, all that uv needs. Its own configuration is switched off, having been read already."""
        indexes = list(map(_as_url, self.extra_indexes))
        last = self.index
        if self._vendors:
            indexes += [self.index or _default_index(), *self._vendors]
            last = indexes.pop()
        # Under either, a newer version on a later index does not displace one that suits on an earlier index.
        strategy = "unsafe-first-match" if self._vendors or self.extra_indexes_from_pip else "first-index"
        return self._with_proxies(
            UV_NO_CONFIG="1",
            UV_DEFAULT_INDEX=last,
            UV_INDEX=" ".join(indexes),
            UV_FIND_LINKS=",".join(self._links),
            UV_INSECURE_HOST=" ".join(self.trusted_hosts),
            UV_INDEX_STRATEGY=strategy,
            SSL_CERT_FILE=self.ca_bundle,
            UV_HTTP_TIMEOUT=self.timeout and str(max(1, round(float(self.timeout)))),
        )

    def uv_arguments(self) -> list[str]:
        return ["--no-index"] if self.no_index else []

    def _with_proxies(self, **variables: object) -> dict[str, str]:
        proxies = {spelling: url for name, url in self.proxies.items() for spelling in (name, name.upper())}
        return {name: str(value) for name, value in variables.items() if value} | proxies


def _default_index() -> str:
    """uv puts the default index last, unless it is named. Neither installer has a public way to ask for its name."""
    from pip._internal.models.index import PyPI

    return PyPI.simple_url


def local_path(location: str) -> Path | None:
    """The path that a find-links entry or an index stands for, unless it is on the network."""
    if location.startswith("file:"):
        return Path(urllib.request.url2pathname(urllib.parse.urlsplit(location).path))
    return None if "://" in location else Path(location).expanduser().absolute()


def _as_url(location: str) -> str:
    """The installers split their variables at spaces and commas, which a URL has escaped."""
    path = local_path(location)
    return path.as_uri() if path else location


def without_installer_settings(environ: Mapping[str, str]) -> dict[str, str]:
    """An environment with no index, login or proxy in it. uv keeps its cache and its ways of finding Python."""
    kept = ("UV_CACHE_DIR", "UV_LINK_MODE", "UV_OFFLINE", "UV_PYTHON_", "UV_NATIVE_TLS", "UV_SYSTEM_CERTS")
    return {
        name: value
        for name, value in environ.items()
        if name.startswith(kept) or not (name.startswith(("PIP_", "UV_")) or name.lower().endswith("_proxy"))
    }
