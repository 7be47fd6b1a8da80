"""The files and command of an executor's workers. A node needs nothing installed but Python itself."""

import io
import os
import pickle
import platform
import sys
import sysconfig
import zipfile
from collections.abc import Callable
from importlib import resources
from typing import Any

from gridconsole.client.api import Client
from gridconsole.client.executor.packing import Packed
from gridconsole.client.executor.remote.serving import SETUP_FILE
from gridconsole.formats.placeholders import escaped, placeholder
from gridconsole.stream_protocol import MAX_CALL_BYTES

_PROGRAM_FILE = "grid-worker.pyz"
_PACKAGES = {"grid_worker": "gridconsole.client.executor.remote", "cloudpickle": "cloudpickle"}
# It is written for any Python at all, since its job is to tell the wrong one.
_MAIN = """import os, platform, sys

found = "%s %d.%d" % ((platform.python_implementation(),) + tuple(sys.version_info[:2]))
if found != sys.argv[1]:
    text = "%s is %s there, and the caller is %s. Functions can be sent only to the same version."
    text = (text % (sys.executable, found, sys.argv[1])).encode("ascii", "replace")
    os.write(1, ("error %d\\n" % len(text)).encode() + text)
    sys.exit(1)
from grid_worker.serving import main

main()
"""


def _program() -> bytes:
    """Always the same bytes, so that it is uploaded and fetched only once."""
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("__main__.py"), _MAIN)
        for name, package in _PACKAGES.items():
            for source in sorted(resources.files(package).iterdir(), key=lambda each: each.name):
                if source.name.endswith(".py"):
                    archive.writestr(zipfile.ZipInfo(f"{name}/{source.name}"), source.read_bytes())
    return file.getvalue()


def _import_paths() -> tuple[list[str], list[str]]:
    """The caller's that come before its standard library, and those after. They serve where the node shares them."""
    library = os.path.dirname(sysconfig.get_path("stdlib"))
    paths = [os.path.abspath(each) for each in sys.path]
    is_standard = [each.startswith(library) and "-packages" not in each for each in paths]
    split = is_standard.index(True) if any(is_standard) else len(paths)
    return paths[:split], [each for each, skip in zip(paths[split:], is_standard[split:], strict=True) if not skip]


def job_fields(client: Client, python: str, initial: Packed, asked: dict[str, Any]) -> dict[str, Any]:
    """`asked`, with what makes its tasks workers. `initial` is the initializer and its arguments."""
    setup = pickle.dumps((*_import_paths(), MAX_CALL_BYTES, initial.data))
    own = {_PROGRAM_FILE: _program(), SETUP_FILE: setup}
    inputs = [{"digest": client.upload(io.BytesIO(data), name=name).digest, "path": name} for name, data in own.items()]
    inputs += [{"digest": digest, "path": f"shared/{digest}"} for digest in dict.fromkeys(initial.shared)]
    literal: Callable[[str], str] = str if asked.get("placeholders") else escaped
    version = f"{platform.python_implementation()} {sys.version_info.major}.{sys.version_info.minor}"
    return {
        **asked,
        "command": [literal(python), f"{placeholder('scratch')}/{_PROGRAM_FILE}", version],
        "placeholders": True,
        "inputs": [*asked.get("inputs", ()), *inputs],
        "env": {name: literal(value) for name, value in asked.get("env", {}).items()},
        "cwd": asked.get("cwd") and literal(asked["cwd"]),
    }
