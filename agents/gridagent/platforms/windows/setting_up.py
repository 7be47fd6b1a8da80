"""What the service needs around it: its folders, and a reporter of input in each login."""

import contextlib
import subprocess
import sys
import winreg
from pathlib import Path

from gridagent.platforms.windows import access, accounts, places

_RUN_KEY = r"SOFTWARE\Microsoft\Windows\CurrentVersion\Run"
_RUN_VALUE = "gridconsole input reporter"
_INTERACTIVE = "S-1-5-4"  # Whoever is logged in, which a job is not.


def make_folders() -> None:
    for folder in (places.HOME, places.SCRATCH):
        access.make_folder(folder, access.here_only(accounts.USERS, access.READ))
    access.make_folder(places.STATE)
    access.make_folder(places.CHECKS)
    adding_files = access.here_only(_INTERACTIVE, "0x1200ab")
    access.make_folder(places.INPUT, adding_files, f"(A;OIIO;{access.CHANGE};;;{_INTERACTIVE})")


def start_reporters() -> None:
    """Now in this login, and from now on in every other."""
    command = [str(Path(sys.executable).with_name("pythonw.exe")), "-I", "-m", "gridagent.platforms.windows.reporter"]
    with winreg.CreateKey(winreg.HKEY_LOCAL_MACHINE, _RUN_KEY) as key:
        winreg.SetValueEx(key, _RUN_VALUE, 0, winreg.REG_SZ, subprocess.list2cmdline(command))
    nothing = subprocess.DEVNULL
    subprocess.Popen(command, stdin=nothing, stdout=nothing, stderr=nothing, cwd=places.HOME.parent)


def stop_reporters() -> None:
    """Each ends when it finds its folder gone."""
    with contextlib.suppress(FileNotFoundError), winreg.CreateKey(winreg.HKEY_LOCAL_MACHINE, _RUN_KEY) as key:
        winreg.DeleteValue(key, _RUN_VALUE)
    with contextlib.suppress(OSError):
        for each in places.INPUT.iterdir():  # Users can write here, so nothing is gone into.
            each.unlink()
        places.INPUT.rmdir()
