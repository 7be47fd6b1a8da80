"""Command lines. A Windows program is given one string, and cmd.exe reads it by other rules than the rest do."""

import ntpath
import re
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

BATCH_ENDINGS = (".bat", ".cmd")
POWERSHELL_OPTIONS = ("-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass", "-File")
_CMD_OPTIONS = "/d /e:on /v:off /s /c"  # No AutoRun, no expansion of !NAME!, and only the outermost quotes are removed.
_PLAIN = re.compile(r"[\w#$*+\-./:?@\\]+")
# A percent sign cannot be escaped on a command line. An empty expansion after it keeps it from pairing with another.
_PERCENT = "%%cd:~,%"
_LONGEST_FOR_CMD = 8191
_UNIX_FOLDERS = ("/bin/", "/usr/", "/opt/")


class Script(NamedTuple):
    name: str
    content: bytes
    interpreter: list[str]  # Empty where the name's ending says it all.


def script_for(text: str) -> Script:
    first_line, _, rest = text.partition("\n")
    named = first_line[2:].strip() if first_line.startswith("#!") else ""
    words = [word.strip('"') for word in re.findall(r'"[^"]*"|\S+', named)]
    words = words[1:] if words[:1] == ["/usr/bin/env"] else words
    if words and words[0].startswith(_UNIX_FOLDERS):
        words[0] = ntpath.basename(words[0])
    kind = ntpath.basename(words[0]).lower().removesuffix(".exe") if words else "cmd"
    if kind == "cmd":  # It loses its place among labels unless lines end in CRLF.
        return Script("script.bat", re.sub(r"\r?\n", "\r\n", rest if named else text).encode(), [])
    if kind in ("powershell", "pwsh"):  # Without the mark, Windows PowerShell reads the machine's old code page.
        return Script("script.ps1", text.encode("utf-8-sig"), [*words, *POWERSHELL_OPTIONS])
    return Script("script", text.encode(), words)


def is_cmd(program: str) -> bool:
    return ntpath.basename(program).lower() == "cmd.exe"


def command_line(program: str, arguments: Sequence[str], system: str, start_in: str = "") -> tuple[str, str]:
    """The executable and its line. `system` is the System32 folder, and `start_in` a share for cmd.exe to go to.

    Raises `ValueError` for what cannot be passed.
    """
    cmd, go_there = ntpath.join(system, "cmd.exe"), f"pushd {_quoted(start_in)} && " if start_in else ""
    if program.lower().endswith(BATCH_ENDINGS):
        words = [_quoted(program), *(each if _PLAIN.fullmatch(each) else _quoted(each) for each in arguments)]
        return cmd, _through(cmd, go_there + " ".join(words))
    if is_cmd(program) and len(arguments) > 1 and arguments[0].lower() == "/c":
        # What follows /c is code, as it is after `sh -c`, and a backslash would not hide a quote from cmd.exe.
        words = [f'"{each}"' if not each or (" " in each and '"' not in each) else each for each in arguments[1:]]
        return program, _through(program, go_there + (arguments[1] if len(words) == 1 else " ".join(words)))
    if program.lower().endswith(".ps1"):
        powershell = ntpath.join(system, "WindowsPowerShell", "v1.0", "powershell.exe")
        return powershell, subprocess.list2cmdline([powershell, *POWERSHELL_OPTIONS, program, *arguments])
    return program, subprocess.list2cmdline([program, *arguments])


def _through(cmd: str, code: str) -> str:
    line = f'"{cmd}" {_CMD_OPTIONS} "{code}"'
    if "\n" in line or "\r" in line:
        raise ValueError("cmd.exe cannot be given an argument that has a line break")
    if len(line) > _LONGEST_FOR_CMD:
        raise ValueError(f"cmd.exe takes a line of at most {_LONGEST_FOR_CMD:,} characters")
    return line


def _quoted(text: str) -> str:
    """Backslashes before a quote are doubled, for the program that the batch file passes it on to."""
    doubled = re.sub(r'(\\+)(?="|\Z)', r"\1\1", text)
    return '"' + doubled.replace('"', '""').replace("%", _PERCENT) + '"'
