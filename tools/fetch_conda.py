"""Install conda-forge packages into a folder, with no conda client: fetch_conda.py FOLDER SPEC..."""

import asyncio
import sys
import tempfile
from pathlib import Path

import rattler


async def fetch(folder: str, specs: list[str]) -> None:
    virtual = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=virtual)
    with tempfile.TemporaryDirectory() as cache:
        await rattler.install(records, folder, cache_dir=Path(cache), show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(fetch(sys.argv[1], sys.argv[2:]))
