"""What is copied into a cell: the cell side, the suite, the user's expectations and the job."""

from __future__ import annotations

import dataclasses
import io
import os
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from hookmatrix.payload.folders import copy_entry, link_target
from hookmatrix.payload.suite import Suite
from hookmatrix.system import resources
from hookmatrix.system.files import source_files, tree_hash
from hookmatrix_cell.protocol.job import Job

HOME, TEMPORARY, LOGS, LIBRARY, JOB, ENTER = "home", "tmp", "logs", "lib", "job.json", "enter"
WITH_CACHES = f"{LIBRARY}/with_caches.py"
START_SCRIPTS = {
    name: resources.DOCKER / PurePosixPath(name).name for name in (ENTER, WITH_CACHES, f"{LIBRARY}/installed_code.py")
}
"""Every command in a cell starts through these."""
USER_CODE = "user-code"
"""A hash of the user's suite and cases, which may change what a compiler makes. Empty for the hook suite alone."""


def harness_hash() -> str:
    """Of all that hookmatrix itself puts into a cell. A result made with another harness is stale."""
    return tree_hash({**_cell_package(), **START_SCRIPTS})


def _cell_package() -> dict[str, Path]:
    """With the hook suite's expectations, from which a user's own tests get the names of known causes."""
    causes = {f"expectations/{path.name}": path for path in resources.HOOK_SUITE.glob("expectations/*.toml")}
    return source_files(resources.CELL_PACKAGE) | causes


@dataclass(frozen=True)
class Payload:
    entries: Mapping[str, Path | bytes]

    @classmethod
    def of(cls, suite: Suite, job: Job) -> Payload:
        job = dataclasses.replace(job, user_paths=suite.user_paths)
        cases = {**suite.files, **suite.extra_cases, **suite.libraries}
        return cls(
            {
                JOB: job.dumps().encode(),
                USER_CODE: suite.user_code_hash.encode(),
                **START_SCRIPTS,
                # pytest looks upwards for its settings, and must not find a stranger's.
                "pytest.ini": b"[pytest]\n",
                **{f"{LIBRARY}/hookmatrix_cell/{name}": path for name, path in _cell_package().items()},
                **{f"{suite.place}/{name}": path for name, path in cases.items()},
                **suite.expectations,
                **suite.scripts,
                **suite.settings_above,
            }
        )

    def _folders(self) -> list[str]:
        parents = {str(parent) for name in self.entries for parent in PurePosixPath(name).parents}
        return sorted({HOME, TEMPORARY, LOGS, *parents})

    def write(self, root: Path) -> None:
        for folder in self._folders():
            (root / folder).mkdir(parents=True, exist_ok=True)
        for name, content in self.entries.items():
            if isinstance(content, bytes):
                (root / name).write_bytes(content)
            else:
                copy_entry(content, root / name)

    def write_archive(self, file: IO[bytes], top: str) -> None:
        """As a tar archive of the folder `top`, which any user may write to: a cell can name its own."""
        with tarfile.open(fileobj=file, mode="w") as archive:
            for folder in self._folders():
                archive.addfile(tar_entry(str(PurePosixPath(top, folder)), 0o777))
            for name, content in self.entries.items():
                if isinstance(content, bytes):
                    archive.addfile(tar_entry(f"{top}/{name}", 0o666, len(content)), io.BytesIO(content))
                else:
                    _add_entry(archive, f"{top}/{name}", content)
        file.seek(0)


def _add_entry(archive: tarfile.TarFile, name: str, path: Path) -> None:
    if target := link_target(path):
        link = tar_entry(name, 0o777)
        link.type = tarfile.SYMTYPE
        link.linkname = target
        archive.addfile(link)
    elif path.is_dir():
        archive.addfile(tar_entry(name, 0o777))
    else:
        with path.open("rb") as source:
            status = os.fstat(source.fileno())
            mode = 0o777 if status.st_mode & 0o100 else 0o666
            archive.addfile(tar_entry(name, mode, status.st_size), source)


def tar_entry(name: str, mode: int, size: int | None = None) -> tarfile.TarInfo:
    """The header of a file, or of a folder if there is no size."""
    entry = tarfile.TarInfo(name)
    entry.mode = mode
    if size is None:
        entry.type = tarfile.DIRTYPE
    else:
        entry.size = size
    return entry
