"""What marks a job as being for Windows, and what a file may be called there."""

import re
from collections.abc import Sequence
from pathlib import PureWindowsPath

# Not .exe, which many a Fortran model is called on Linux too.
_PROGRAM = re.compile(r".*\.(bat|cmd|ps1)|([a-z]:\\|\\\\).*|(cmd|powershell)(\.exe)?", re.IGNORECASE | re.DOTALL)
_SCRIPT = re.compile(r"#!\s*(cmd|powershell)\b|@echo off\b", re.IGNORECASE)
_UNIX_SHELL = re.compile(r"#!\s*\S*/(env\s+)?(ba|da|k|z|c|tc)?sh\b")
_INTERPRETERS = {".bat": "#!cmd", ".cmd": "#!cmd", ".ps1": "#!powershell"}
_DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\..*)?", re.IGNORECASE | re.DOTALL)
_FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f]')


def fault_of_name(part: str) -> str:
    """Why Windows would refuse one part of a path, or take it for something else."""
    if found := _FORBIDDEN.search(part):
        return f"it has {found[0]!r} in it"
    if part.endswith((".", " ")):
        return "it ends in a dot or a space"
    return "it is the name of a device" if _DEVICE.fullmatch(part) else ""


def is_absolute(path: str) -> bool:
    """With a drive, or on a share."""
    return PureWindowsPath(path).is_absolute()


def is_for_unix_shell(script: str) -> bool:
    return bool(_UNIX_SHELL.match(script))


def is_script_name(file_name: str) -> bool:
    return PureWindowsPath(file_name).suffix.lower() in _INTERPRETERS


def with_interpreter(file_name: str, script: str) -> str:
    """A script is sent without its name, so its first line has to say what the name's ending did."""
    line = _INTERPRETERS.get(PureWindowsPath(file_name).suffix.lower())
    is_said = script.startswith("#!") or (line == "#!cmd" and _SCRIPT.match(script))
    return f"{line}\n{script}" if line and not is_said else script


def is_implied(command: Sequence[str], script: str) -> bool:
    return bool(_PROGRAM.fullmatch(command[0]) if command else _SCRIPT.match(script))
