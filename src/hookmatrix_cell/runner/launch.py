"""How a worker, and pytest within it, are started."""

from __future__ import annotations

import importlib.util
import json
import os
from pathlib import Path

from hookmatrix_cell.protocol.job import ONLY_FILES, WORKERS, Job

LIBRARY = Path(__file__).resolve().parents[2]
WORKER = str(Path(__file__).with_name("worker.py"))


def worker_environment(job: Job) -> dict[str, str]:
    # PYTEST_ADDOPTS could filter a run without a trace in its results.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    environment.pop("HOOKMATRIX_CARD_COUNT", None)
    if job.card_count:
        environment["HOOKMATRIX_CARD_COUNT"] = str(job.card_count)
    environment.pop(ONLY_FILES, None)
    if job.only_files:
        environment[ONLY_FILES] = json.dumps(job.only_files)
    if job.stack:
        environment |= {"HOOKMATRIX_FRAMEWORK": job.stack.framework, "HOOKMATRIX_DEVICE": job.stack.device}
    return environment | {
        # Extended, never replaced: CANN's own modules are found through it.
        "PYTHONPATH": os.pathsep.join(filter(None, [str(LIBRARY), os.environ.get("PYTHONPATH")])),
        "PYTHONHASHSEED": str(job.seed),
        "PYTHONUTF8": "1",
        WORKERS: str(job.workers),
    }


def pytest_arguments(job: Job, root: Path) -> list[str]:
    # pytest's own capture holds all output in memory and loses it in a crash, so the supervisor captures instead.
    arguments = ["--capture=no", "--continue-on-collection-errors", f"--rootdir={root / job.suite}"]
    if importlib.util.find_spec("xdist") and not os.environ.get("PYTEST_DISABLE_PLUGIN_AUTOLOAD"):
        arguments.append("--numprocesses=0")
    if job.hook_plugin and job.stack:
        arguments += ["-p", "hookmatrix_cell.plugin", *job.stack.options()]
        arguments += [f"--custom-name={name}" for name in job.custom_names]
        arguments += [f"--expectations={root / path}" for path in job.expectations]
    if job.quick:
        arguments.append("--quick")
    if job.watch:
        arguments += ["-p", "hookmatrix_cell.watch.plugin"]
    return [*arguments, *job.pytest_args]
