"""Run the script of each cause. It must show its difference, and its workaround must cure that.

Run it with an interpreter that has the framework, NumPy and pytest.
"""

import argparse
import contextlib
import fnmatch
import importlib.metadata
import os
import platform
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
sys.path.insert(1, str(CHECKOUT / "src"))

from hookmatrix_cell.frameworks import FRAMEWORKS  # noqa: E402
from hookmatrix_cell.verdicts import expectations  # noqa: E402

RIGHT, SHOWS = 0, 1
MEANINGS = {RIGHT: "the framework is right", SHOWS: "the difference shows"}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--framework", required=True, choices=list(FRAMEWORKS))
    parser.add_argument("--suite", type=Path, default=CHECKOUT / "tests" / "hooks", help="default: the hook suite")
    # Jittor compiles itself at its first import.
    parser.add_argument("--timeout", type=float, default=1200, help="seconds for one script (default: 1200)")
    parser.add_argument("causes", nargs="*", metavar="CAUSE", help="names or globs (default: all)")
    options = parser.parse_args(arguments)

    files = [expectations.read(path) for path in sorted(options.suite.rglob(f"expectations/{options.framework}.toml"))]
    causes = {name: cause for file in files for name, cause in file.causes.items() if cause.script}
    patterns = options.causes or ["*"]
    for pattern in patterns:
        if not fnmatch.filter(causes, pattern):
            parser.error(f'no cause with a script matches "{pattern}"; choose among {", ".join(causes)}')

    version_of = version_finder(options.framework)
    entries = [entry for file in files for entry in file.entries]
    results = []
    for name, cause in causes.items():
        if not any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
            continue
        if not any(entry.cause == name and holds_here(entry.scope, version_of) for entry in entries):
            print(f"passed over  {name}: it is not recorded for this release on the CPU", flush=True)
            continue
        results.append(check(cause, [], SHOWS, options.timeout))
        if cause.workaround:
            results.append(check(cause, ["--workaround"], RIGHT, options.timeout))

    print(f"{sum(results)} of {len(results)} runs ended as recorded")
    return 0 if results and all(results) else 1


def version_finder(framework):
    """Paddle's distributions have other names than its module, so the framework is looked up by the module."""
    distributions = importlib.metadata.packages_distributions().get(framework, [framework])

    def version_of(name):
        if name == "python":
            return platform.python_version()
        try:
            return importlib.metadata.version(distributions[0] if name == framework else name)
        except importlib.metadata.PackageNotFoundError:
            return None

    return version_of


def holds_here(scope, version_of):
    on_cpu = not scope.devices or "cpu" in scope.devices
    return on_cpu and expectations.has_versions(scope, version_of)


def check(cause, flags, wanted, timeout):
    label = " ".join([cause.name, *flags])
    status, output = run_script(cause.script, flags, timeout)
    if status == wanted:
        values = [line for line in output.splitlines() if line.startswith("expected")]
        print(f"ok           {label}", *values[-1:], sep=": ", flush=True)
        return True
    if status is None:
        meaning = f"no end within {timeout:g} s"
    else:
        meaning = f"exit {status}, {MEANINGS.get(status, 'it could not tell')}"
    print(f"FAILED       {label}: {meaning}")
    for line in output.splitlines()[-15:]:
        print(f"    {line}", flush=True)
    return False


def run_script(text, flags, timeout):
    """The exit status, None after the time limit, and the output. The script runs alone in an empty folder."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "script.py").write_text(text, encoding="utf-8")
        log = Path(folder, "log")
        with log.open("wb") as file:
            process = subprocess.Popen(
                [sys.executable, "script.py", *flags],
                cwd=folder,
                env=os.environ | {"PYTHONPATH": ""},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with any rank that it left behind
            process.wait()
        return status, log.read_text(errors="replace")


if __name__ == "__main__":
    sys.exit(main())
