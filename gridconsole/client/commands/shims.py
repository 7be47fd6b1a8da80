"""`grid shims`."""

import os
import shlex
import shutil
import sys
from pathlib import Path

import click

from gridconsole.client.commands.display import say
from gridconsole.client.shims import NAMES

_MARK = "# Written by `grid shims`."
_LONGEST_FIRST_LINE = 127  # Older kernels cut a longer one short.


def _text_of(name: str) -> str:
    # Straight to Python where it can be, since dash would drop the shell functions that a job inherits.
    start = f"#!{sys.executable} -P"
    if len(start) > _LONGEST_FIRST_LINE or len(start.split()) > 2:
        start = f"#!/bin/sh\n'''exec' {shlex.quote(sys.executable)} -P \"$0\" \"$@\"\n'''"
    return f"{start}\n{_MARK}\nfrom gridconsole.client.shims import main\n\nmain({name!r})\n"


def _is_someone_elses(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return os.path.lexists(path)
    with path.open("rb") as file:
        return _MARK.encode() not in file.read(8192)


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
def shims(folder: Path) -> None:
    """Write sbatch, squeue, qsub, condor_submit and the like into DIR.

    With DIR first on PATH, scripts and tools that were written for Slurm, PBS or HTCondor use this grid.
    """
    folder = folder.absolute()
    try:
        if taken := [name for name in NAMES if _is_someone_elses(folder / name)]:
            raise click.ClickException(f"{folder} has another program's {', '.join(taken)}. Choose another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        for name in NAMES:
            (folder / name).write_text(_text_of(name))
            (folder / name).chmod(0o755)
    except OSError as error:
        raise click.ClickException(f"Cannot write in {folder}: {error.strerror}.") from None
    say(f"Wrote {', '.join(NAMES)} in {folder}.")
    if any(shutil.which(name) != str(folder / name) for name in NAMES):
        say(f'To use them:  export PATH={shlex.quote(str(folder))}:"$PATH"')
