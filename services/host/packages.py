"""The builds of Postgres, Redis and nginx that every runtime uses: ``packages.py PREFIX`` installs them."""

import asyncio
import os
import sys
from pathlib import Path
from typing import NoReturn

PACKAGES = ("postgresql 18.*", "redis-server 8.*", "nginx 1.*")


async def install_and_exit(prefix: Path) -> NoReturn:
    """Skips the interpreter's shutdown, during which rattler's threads can still call into Python and crash it."""
    import rattler

    try:
        records = await rattler.solve(["conda-forge"], PACKAGES, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, show_progress=False)
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    asyncio.run(install_and_exit(Path(sys.argv[1])))
