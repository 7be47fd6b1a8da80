"""Fetching a build and installing it beside the one that is running, whose files are never touched."""

import asyncio
import contextlib
import importlib.util
import io
import os
import re
import shutil
import sys
import sysconfig
import zipfile
import zlib
from importlib import metadata
from pathlib import Path
from subprocess import DEVNULL, PIPE

import msgspec

import gridagent
from gridagent.children import describe_exit, kill_group
from gridagent.console import Console, Unreachable
from gridagent.platforms import host
from gridagent.upgrades import rehearsal, succession
from gridagent.upgrades.build import DISTRIBUTION, WHEEL_PATH, digest_of, short
from gridagent.upgrades.record import Builds

_MOST_WHEEL_BYTES = 32 * 1024**2
_DOWNLOAD_PAUSES_S = (2, 5, 15)
_COMMAND_LIMIT_S = 300
_METADATA_FOLDER = re.compile(rf"({DISTRIBUTION}-[\w.+!]+)\.dist-info/")


class UpgradeFailed(Exception):
    """The cause, in words for an operator."""


def obstacle() -> str:
    """Why this installation cannot be upgraded, or nothing."""
    if host.UPGRADE_OBSTACLE:
        return host.UPGRADE_OBSTACLE
    try:
        installed = Path(str(metadata.distribution(DISTRIBUTION).locate_file("gridagent")))
    except metadata.PackageNotFoundError:
        installed = None
    if installed != Path(gridagent.__file__).parent:
        return "Its agent was not installed by a join line, so upgrade it the way that it was installed."
    return "" if importlib.util.find_spec("pip") else "Its agent's Python has no pip."


async def install(console: Console, builds: Builds, build: str) -> rehearsal.Rehearsed:
    wheel = await _download(console)
    name = _verify(wheel, build)
    folder, python = builds.folder / build, builds.python_of(build)
    await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / name).write_bytes(wheel)
    await _run("make a folder for it", sys.executable, "-P", "-m", "venv", "--without-pip", folder)
    _share_installed_packages(folder)
    pip = (python, "-P", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-input", "--no-compile")
    # Builds may have the same version number, and pip would take the one that is installed for this one.
    await _run("install it", *pip, "--ignore-installed", "--no-deps", folder / name)
    await _run("install what it depends on", *pip, folder / name)
    said = await _run("start it", *succession.same_agent_with(python), rehearsal.FLAG)
    try:
        rehearsed = msgspec.json.decode(said, type=rehearsal.Rehearsed)
    except msgspec.DecodeError:
        raise UpgradeFailed("Could not start it: it did not say which build it is.") from None
    if rehearsed.build != build:
        raise UpgradeFailed(f"Once installed it was build {short(rehearsed.build)}. Is PYTHONPATH set for the agent?")
    await asyncio.to_thread(_flush, folder)
    return rehearsed


async def _download(console: Console) -> bytes:
    for pause_s in _DOWNLOAD_PAUSES_S:  # The console may be restarting.
        with contextlib.suppress(Unreachable):
            return await asyncio.to_thread(console.download, WHEEL_PATH, _MOST_WHEEL_BYTES)
        await asyncio.sleep(pause_s)
    try:
        return await asyncio.to_thread(console.download, WHEEL_PATH, _MOST_WHEEL_BYTES)
    except Unreachable as error:
        raise UpgradeFailed(f"Could not download it: {error}") from None


def _verify(wheel: bytes, build: str) -> str:
    """Returns the file name that pip expects of it."""
    try:
        with zipfile.ZipFile(io.BytesIO(wheel)) as archive:
            stems = {match[1] for name in archive.namelist() if (match := _METADATA_FOLDER.match(name))}
            code = {name: archive.read(name) for name in archive.namelist() if not _METADATA_FOLDER.match(name)}
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise UpgradeFailed("What it downloaded is not a whole wheel.") from None
    if (served := digest_of(code)) != build or len(stems) != 1:
        raise UpgradeFailed(f"It was told to install build {short(build)}, but was served {short(served)}.")
    return f"{stems.pop()}-py3-none-any.whl"


def _share_installed_packages(folder: Path) -> None:
    """Behind its own. So it has pip, and needs a package index only for dependencies that have changed."""
    pip = importlib.util.find_spec("pip")
    assert pip and pip.origin
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    (packages / "installed.pth").write_text(f"{Path(pip.origin).parent.parent}\n")


def _flush(folder: Path) -> None:
    """The record that names a build must not outlast a power cut that its files do not."""
    for path in (folder, *folder.rglob("*")):
        if not path.is_symlink():
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


async def _run(purpose: str, *command: str | Path) -> bytes:
    process = await asyncio.create_subprocess_exec(
        *command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, cwd=succession.started_in(), start_new_session=True
    )
    try:
        output, errors = await asyncio.wait_for(process.communicate(), _COMMAND_LIMIT_S)
    except TimeoutError:
        raise UpgradeFailed(f"Could not {purpose} within {_COMMAND_LIMIT_S} s.") from None
    finally:
        await kill_group(process)
    if process.returncode:
        last_line = errors.decode(errors="replace").strip().rpartition("\n")[2]
        raise UpgradeFailed(f"Could not {purpose}: {last_line or f'it {describe_exit(process.returncode)}.'}")
    return output
