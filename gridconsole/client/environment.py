"""Which of the submitter's variables a job inherits."""

import re
import sys
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

# These describe the submitter's login or machine, and would mislead a program on a node.
_LEFT_BEHIND = (
    *("GRID_*", "GRIDCONSOLE_*", "CUDA_VISIBLE_DEVICES"),
    *("HOME", "USER", "LOGNAME", "MAIL", "HOSTNAME", "PWD", "OLDPWD", "SHLVL", "_", "TMPDIR"),
    *("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR", "XDG_SESSION_*"),
    *("SSH_*", "SUDO_*", "TMUX*", "STY"),
)
_OF_WINDOWS = (
    *("TEMP", "TMP"),
    *("USERNAME", "USERDOMAIN*", "USERDNSDOMAIN", "USERPROFILE", "HOMEDRIVE", "HOMEPATH", "HOMESHARE", "*APPDATA"),
    *("COMPUTERNAME", "LOGONSERVER", "SESSIONNAME", "CLIENTNAME", "NUMBER_OF_PROCESSORS", "PROCESSOR_*", "ONEDRIVE*"),
    *("SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PSMODULEPATH", "*PROGRAMFILES*", "*PROGRAMW6432", "=*"),
)
_OUR_TOKEN = re.compile(r"(grid|join)_[\w-]{43}(?![\w-])", re.ASCII)
_NOT_UNICODE = re.compile("[\ud800-\udfff]")


def carried(variables: Mapping[str, str], unwanted: Iterable[str]) -> dict[str, str]:
    patterns = (*_LEFT_BEHIND, *(_OF_WINDOWS if sys.platform == "win32" else ()), *unwanted)
    return {
        name: value
        for name, value in variables.items()
        if name
        and not any(fnmatchcase(name, pattern) for pattern in patterns)
        and not _OUR_TOKEN.search(value)
        and not _NOT_UNICODE.search(name + value)
    }
