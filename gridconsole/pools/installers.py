"""What other machines install: a light wheel made from this console's own files, and the lines that fetch it."""

import functools
import re
import shlex
import tempfile
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit

from django.conf import settings
from django.urls import reverse
from wheel.wheelfile import WheelFile

from gridagent.upgrades import build
from gridconsole.client.tls import is_loopback
from gridconsole.ui.addresses import absolute

_VERSION = metadata.version("gridconsole")
WHEEL_NAME = f"{build.DISTRIBUTION}-{_VERSION}-py3-none-any.whl"

_DEPENDENCIES = {
    "click",
    "cloudpickle",
    "httpx",
    "msgspec",
    "nvidia-ml-py",
    "pathspec",
    "platformdirs",
    "psutil",
    "python-dateutil",
    "pywin32",
    "regex",
    "rich",
    "websockets",
}
_COMMANDS = {"grid", "grid-agent"}


@functools.cache
def _code() -> dict[str, bytes]:
    return build.own_code()


@functools.cache
def current_build() -> str:
    """What an agent that is installed from the light wheel reports as its build."""
    return build.digest_of(_code())


@functools.cache
def light_wheel() -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / WHEEL_NAME
        with WheelFile(path, "w") as wheel:
            for name, code in _code().items():
                wheel.writestr(name, code)
            for name, lines in _metadata_files().items():
                wheel.writestr(f"{build.DISTRIBUTION}-{_VERSION}.dist-info/{name}", "\n".join(lines) + "\n")
        return path.read_bytes()


def _metadata_files() -> dict[str, list[str]]:
    full = metadata.distribution("gridconsole")
    needed = [each for each in full.requires or () if re.split(r"[^\w-]", each)[0] in _DEPENDENCIES]
    commands = [each for each in full.entry_points if each.name in _COMMANDS]
    return {
        "METADATA": [
            "Metadata-Version: 2.1",
            f"Name: {build.DISTRIBUTION}",
            f"Version: {_VERSION}",
            f"Requires-Python: {full.metadata['Requires-Python']}",
            *(f"Requires-Dist: {each}" for each in needed),
        ],
        "WHEEL": ["Wheel-Version: 1.0", "Generator: gridconsole", "Root-Is-Purelib: true", "Tag: py3-none-any"],
        "entry_points.txt": ["[console_scripts]", *(f"{each.name} = {each.value}" for each in commands)],
    }


def fetch_command(program: str) -> str:
    return f"curl -fsSL {shlex.quote(absolute(reverse('installer', args=[program])))}"


def grid_line() -> str:
    return f"{fetch_command('grid')} | sh"


def windows_grid_line() -> str:
    return f"{powershell_fetch('grid')} | iex"


def powershell_fetch(program: str) -> str:
    return f"irm {powershell_text(absolute(reverse('powershell-installer', args=[program])))}"


def powershell_text(text: str) -> str:
    """PowerShell takes curly quotes for straight ones."""
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", text) + "'"


def reachable_only_locally() -> bool:
    return is_loopback(urlsplit(settings.PUBLIC_URL).hostname or "")
