"""A Redis for this console alone, on a socket that only its account can open."""

import asyncio
import os
import shutil
import stat
from pathlib import Path

import click
import platformdirs
from filelock import FileLock

from gridconsole.datadir import DataDir


def redis_command(data: DataDir) -> list[str]:
    folder = data.redis_socket.parent
    if folder != data.path:
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
            raise click.ClickException(f"{folder} belongs to someone else. Use a data folder with a shorter path.")
    data.redis_log.unlink(missing_ok=True)
    options = {
        "port": 0,
        "unixsocket": data.redis_socket,
        "unixsocketperm": 700,
        "dir": data.path,
        "logfile": data.redis_log,
        "save": "",
        "maxmemory-policy": "noeviction",
    }
    return [find_server(), *(part for name, value in options.items() for part in (f"--{name}", str(value)))]


def find_server() -> str:
    return shutil.which("redis-server") or shutil.which("valkey-server") or str(_installed_server())


def _installed_server() -> Path:
    cache = platformdirs.user_cache_path("gridconsole", ensure_exists=True)
    prefix, finished = cache / "redis", cache / "redis" / "installed"
    with FileLock(cache / "redis.lock"):
        if not finished.exists():
            click.echo(f"Installing Redis from conda-forge into {prefix} ...", err=True)
            try:
                asyncio.run(_install(prefix))
            except Exception as error:  # rattler's errors share no base class.
                raise click.ClickException(
                    f"Could not install Redis ({error}). Install redis-server, or set GRIDCONSOLE_REDIS_URL."
                ) from None
            finished.touch()
    return prefix / "bin" / "redis-server"


async def _install(prefix: Path) -> None:
    import rattler

    machine = rattler.VirtualPackage.detect()
    packages = await rattler.solve(["conda-forge"], ["redis-server"], virtual_packages=machine)
    await rattler.install(packages, prefix, show_progress=False)
