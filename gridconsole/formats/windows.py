"""What marks a job as being for Windows."""

import re
from collections.abc import Sequence
from pathlib import PureWindowsPath

# Not .exe, which many a Fortran model is called on Linux too.
_PROGRAM = re.compile(r".*\.(bat|cmd|ps1)|([a-z]:\\|\\\\).*|(cmd|powershell)(\.exe)?", re.IGNORECASE | re.DOTALL)
_SCRIPT = re.compile(r"#!\s*(cmd|powershell)\b|@echo off\b", re.IGNORECASE)


def is_absolute(path: str) -> bool:
    """With a drive, or on a share."""
    return PureWindowsPath(path).is_absolute()


def is_implied(command: Sequence[str], script: str) -> bool:
    return bool(_PROGRAM.fullmatch(command[0]) if command else _SCRIPT.match(script))
