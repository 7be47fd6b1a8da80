"""A build is a digest of the light wheel's code. Console and agent each work it out from their own files."""

import functools
import hashlib
from collections.abc import Mapping
from importlib import resources
from pathlib import Path

DISTRIBUTION = "gridconsole_node"
WHEEL_PATH = "install/wheel"  # Unlike the wheel's own name, it stays the same from release to release.

_CONTENTS = {
    "gridagent": ("**/*.py", "**/*.ptx"),
    "gridconsole": ("__init__.py", "*protocol.py", "classad/**/*.py", "client/**/*.py", "formats/**/*.py"),
}


def own_code() -> dict[str, bytes]:
    """By name in the wheel."""
    code = {}
    for package, patterns in _CONTENTS.items():
        root = Path(str(resources.files(package)))
        for source in sorted(each for pattern in patterns for each in root.glob(pattern)):
            code[f"{package}/{source.relative_to(root).as_posix()}"] = source.read_bytes()
    return code


def digest_of(code: Mapping[str, bytes]) -> str:
    digest = hashlib.sha256()
    for name in sorted(code):
        digest.update(name.encode() + b"\0" + hashlib.sha256(code[name]).digest())
    return digest.hexdigest()


@functools.cache
def own_build() -> str:
    """As the files were when this was first asked, which an agent does on starting."""
    return digest_of(own_code())


def short(build: str) -> str:
    return build[:8]
