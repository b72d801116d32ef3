"""Install Python from conda-forge: `conda_python.py VERSION PREFIX`. Runs on the base image's Python, 3.8 or later."""

import asyncio
import os
import sys

import rattler


async def main(version: str, prefix: str) -> None:
    channel = os.environ.get("CONDA_MIRROR") or "conda-forge"
    records = await rattler.solve([channel], [f"python {version}.*"], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, target_prefix=prefix, show_progress=False)
    # These records hold the channel's address, login included.
    for entry in os.scandir(f"{prefix}/conda-meta"):
        os.unlink(entry)  # noqa: PTH108


asyncio.run(main(*sys.argv[1:]))
# rattler's threads can crash an orderly interpreter shutdown.
os._exit(0)
