"""Install conda-forge packages into a folder, with no conda client: fetch_conda.py PLATFORM FOLDER SPEC..."""

import asyncio
import sys
import tempfile
from pathlib import Path

import rattler


async def fetch(name: str, folder: str, specs: list[str]) -> None:
    platform = rattler.Platform.current() if name == "native" else rattler.Platform(name)
    virtual = rattler.VirtualPackage.detect() if name == "native" else []
    records = await rattler.solve(["conda-forge"], specs, platforms=[platform, "noarch"], virtual_packages=virtual)
    with tempfile.TemporaryDirectory() as cache:
        await rattler.install(
            records, folder, cache_dir=Path(cache), platform=platform, show_progress=sys.stderr.isatty()
        )


if __name__ == "__main__":
    asyncio.run(fetch(sys.argv[1], sys.argv[2], sys.argv[3:]))
