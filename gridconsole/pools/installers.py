"""What other machines install: a light wheel made from this console's own files, and the lines that fetch it."""

import functools
import re
import shlex
import tempfile
from importlib import metadata, resources
from pathlib import Path
from urllib.parse import urlsplit

from django.conf import settings
from django.urls import reverse
from wheel.wheelfile import WheelFile

from gridconsole.client.tls import is_loopback

_DISTRIBUTION = "gridconsole_node"
_VERSION = metadata.version("gridconsole")
WHEEL_NAME = f"{_DISTRIBUTION}-{_VERSION}-py3-none-any.whl"

_CONTENTS = {
    "gridagent": ("**/*.py",),
    "gridconsole": ("__init__.py", "protocol.py", "classad/**/*.py", "client/**/*.py", "formats/*.py"),
}
_DEPENDENCIES = {"click", "httpx", "msgspec", "nvidia-ml-py", "platformdirs", "psutil", "regex", "rich", "websockets"}
_COMMANDS = {"grid", "grid-agent"}


@functools.cache
def light_wheel() -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / WHEEL_NAME
        with WheelFile(path, "w") as wheel:
            for package, patterns in _CONTENTS.items():
                root = Path(str(resources.files(package)))
                for source in sorted(each for pattern in patterns for each in root.glob(pattern)):
                    wheel.writestr(f"{package}/{source.relative_to(root)}", source.read_bytes())
            for name, lines in _metadata_files().items():
                wheel.writestr(f"{_DISTRIBUTION}-{_VERSION}.dist-info/{name}", "\n".join(lines) + "\n")
        return path.read_bytes()


def _metadata_files() -> dict[str, list[str]]:
    full = metadata.distribution("gridconsole")
    needed = [each for each in full.requires or () if re.split(r"[^\w-]", each)[0] in _DEPENDENCIES]
    commands = [each for each in full.entry_points if each.name in _COMMANDS]
    return {
        "METADATA": [
            "Metadata-Version: 2.1",
            f"Name: {_DISTRIBUTION}",
            f"Version: {_VERSION}",
            f"Requires-Python: {full.metadata['Requires-Python']}",
            *(f"Requires-Dist: {each}" for each in needed),
        ],
        "WHEEL": ["Wheel-Version: 1.0", "Generator: gridconsole", "Root-Is-Purelib: true", "Tag: py3-none-any"],
        "entry_points.txt": ["[console_scripts]", *(f"{each.name} = {each.value}" for each in commands)],
    }


def _fetch(program: str) -> str:
    return f"curl -fsSL {shlex.quote(settings.PUBLIC_URL + reverse('installer', args=[program]))}"


def join_line(token: str, node_name: str = "") -> str:
    """The token travels in the environment, where `ps` does not show it."""
    options = f" -s -- --name {node_name}" if node_name else ""
    return f"{_fetch('agent')} | GRID_JOIN_TOKEN={token} sh{options}"


def grid_line() -> str:
    return f"{_fetch('grid')} | sh"


def reachable_only_locally() -> bool:
    return is_loopback(urlsplit(settings.PUBLIC_URL).hostname or "")
