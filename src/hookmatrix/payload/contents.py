"""What is copied into a cell: the cell side, the suite, the user's expectations and the job."""

from __future__ import annotations

import io
import re
import shutil
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from packaging.specifiers import SpecifierSet

from hookmatrix.errors import UsageError
from hookmatrix.matrix.cell import Cell
from hookmatrix.system import resources
from hookmatrix.system.files import source_files, tree_hash
from hookmatrix_cell.protocol import expectation_file
from hookmatrix_cell.protocol.expectations import ExpectationError
from hookmatrix_cell.protocol.job import Job

HOME, LOGS, LIBRARY, JOB, ENTER = "home", "logs", "lib", "job.json", "enter"


@dataclass(frozen=True, kw_only=True)
class Suite:
    folder: Path
    files: Mapping[str, Path]
    overlays: Mapping[str, Path]
    """The user's expectation files for the cell's framework, by their names in the payload."""

    @classmethod
    def of(cls, cell: Cell, out: Path) -> Suite:
        folder = (cell.suite or resources.HOOK_SUITE).resolve()
        if not folder.is_dir():
            raise UsageError(f"the suite {folder} is not a folder; name a folder of pytest files")
        files = source_files(folder, skip=out)
        if not any(name.endswith(".py") for name in files):
            raise UsageError(f"the suite {folder} holds no Python file; name a folder of pytest files")
        overlays = {f"expectations/{index}/{path.name}": path for index, path in enumerate(_overlays(cell))}
        return cls(folder=folder, files=files, overlays=overlays)

    @property
    def builtin(self) -> bool:
        return self.folder == resources.HOOK_SUITE

    @property
    def place(self) -> str:
        # The folder keeps its name, which is the name of the package if it is one.
        return f"suite/{self.folder.name}"

    @property
    def hash(self) -> str:
        return tree_hash({**self.files, **self.overlays})

    @property
    def uses_hook_plugin(self) -> bool:
        """Other suites go without the plugin, whose options, such as --device, they may define themselves."""
        sources = (path for name, path in self.files.items() if name.endswith((".py", ".ini")))
        return self.builtin or any(b"hookmatrix_cell" in path.read_bytes() for path in sources)

    @property
    def requirements(self) -> tuple[str, ...]:
        """The lines of the suite's own requirements.txt."""
        if (path := self.files.get("requirements.txt")) is None:
            return ()
        lines = [re.sub(r"(^|\s)#.*", "", line).strip() for line in path.read_text("utf-8-sig", "replace").splitlines()]
        for number, line in enumerate(lines, 1):
            if line.startswith(("-", ".", "/")):
                raise UsageError(f"{path}:{number}: only named requirements are read; pass others with --install")
        return tuple(filter(None, lines))

    def relative(self, argument: str) -> str:
        """A pytest argument that names something in the suite from the user's folder, as seen from the suite."""
        path, separator, rest = argument.partition("::")
        if path.startswith("-") or "/" not in path or not Path(path).resolve().is_relative_to(self.folder):
            return argument
        return Path(path).resolve().relative_to(self.folder).as_posix() + separator + rest


def _overlays(cell: Cell) -> list[Path]:
    paths = [file for path in cell.expectations for file in (sorted(path.glob("*.toml")) if path.is_dir() else [path])]
    try:
        return [path for path in paths if expectation_file.read(path, SpecifierSet).framework == cell.framework]
    except ExpectationError as error:
        raise UsageError(str(error)) from None


@dataclass(frozen=True)
class Payload:
    entries: Mapping[str, Path | bytes]

    @classmethod
    def of(cls, suite: Suite, job: Job) -> Payload:
        library = source_files(resources.CELL_PACKAGE)
        return cls(
            {
                JOB: job.dumps().encode(),
                ENTER: resources.DOCKER / "enter",
                # pytest looks upwards for its settings, and must not find a stranger's.
                "pytest.ini": b"[pytest]\n",
                **{f"{LIBRARY}/hookmatrix_cell/{name}": path for name, path in library.items()},
                **{f"{suite.place}/{name}": path for name, path in suite.files.items()},
                **suite.overlays,
            }
        )

    def _folders(self) -> list[str]:
        return sorted({HOME, LOGS, *(str(parent) for name in self.entries for parent in PurePosixPath(name).parents)})

    def write(self, root: Path) -> None:
        for folder in self._folders():
            (root / folder).mkdir(parents=True, exist_ok=True)
        for name, content in self.entries.items():
            if isinstance(content, bytes):
                (root / name).write_bytes(content)
            else:
                shutil.copyfile(content, root / name)
                (root / name).chmod(content.stat().st_mode | 0o600)

    def write_archive(self, file: IO[bytes], top: str) -> None:
        """As a tar archive of the folder `top`, which any user may write to: a cell can name its own."""
        with tarfile.open(fileobj=file, mode="w") as archive:
            for folder in self._folders():
                archive.addfile(tar_entry(str(PurePosixPath(top, folder)), 0o777))
            for name, content in self.entries.items():
                data = content if isinstance(content, bytes) else content.read_bytes()
                executable = isinstance(content, Path) and content.stat().st_mode & 0o100
                archive.addfile(tar_entry(f"{top}/{name}", 0o777 if executable else 0o666, data), io.BytesIO(data))
        file.seek(0)


def tar_entry(name: str, mode: int, data: bytes | None = None) -> tarfile.TarInfo:
    """The header of a file, or of a folder if there is no data."""
    entry = tarfile.TarInfo(name)
    entry.mode = mode
    entry.type, entry.size = (tarfile.DIRTYPE, 0) if data is None else (tarfile.REGTYPE, len(data))
    return entry
