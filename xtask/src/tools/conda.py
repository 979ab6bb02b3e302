"""Installs a conda-forge package into a staging folder, for use from its final one."""

import asyncio
import os
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


async def fetch(spec: str, staging: Path, final: Path, cache: Path) -> None:
    records = await solve(
        ["conda-forge"],
        [spec],
        gateway=Gateway(cache_dir=cache / "repodata"),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(
        records,
        staging,
        cache_dir=cache / "packages",
        alternative_target_prefix=final,
    )


asyncio.run(fetch(sys.argv[1], *map(Path, sys.argv[2:5])))
# The library's threads can crash the interpreter's shutdown, after all is installed.
os._exit(0)
