"""The server's configuration file, for what must not be settable from a browser.

It is read again whenever it has changed. A mistake never raises: it is reported, and spoils only its own entry.
"""

import functools
import logging
import re
import stat
import tomllib
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import pydantic
from django.conf import settings

from gridconsole.ui.refusals import Refusal

SECTIONS = ("provisioners", "pilots")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
log = logging.getLogger(__name__)

Entry = TypeVar("Entry", bound=pydantic.BaseModel)


class Section(NamedTuple, Generic[Entry]):
    entries: dict[str, Entry]  # Those with nothing wrong, by name.
    problems: list[str]  # Each names a key and the cause, and quotes no command.


def path() -> Path:
    return Path(settings.CONFIG_FILE)


def section(name: str, kind: type[Entry]) -> Section[Entry]:
    """The tables `[name.*]`. The answer is shared, so do not change it."""
    try:
        status = path().stat()
        version = status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size
    except OSError as error:
        version = (error.errno or 0, 0, 0, 0)
    return _section(path(), version, name, kind)


@functools.lru_cache(maxsize=8)
def _section(file: Path, version: object, name: str, kind: type[Entry]) -> Section[Entry]:
    try:
        found = _checked(_read(file), name, kind)
    except ValueError as error:
        found = Section({}, [str(error)])
    for problem in found.problems:
        log.warning("%s: %s", file, problem)
    return found


def _read(file: Path) -> dict[str, Any]:
    try:
        if file.stat().st_mode & stat.S_IWOTH:
            raise ValueError("every account may write to it, so it is not trusted (remedy: chmod o-w)")
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not settings.CONFIG_FILE_IS_NAMED:
            return {}
        raise ValueError(f"it cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"it is not valid TOML: {error}") from None


def _checked(document: dict[str, Any], name: str, kind: type[Entry]) -> Section[Entry]:
    problems = [f"{key}: is not a known section ({', '.join(SECTIONS)})" for key in document if key not in SECTIONS]
    if not isinstance(tables := document.get(name, {}), dict):
        return Section({}, [*problems, f"{name}: must hold tables, each headed [{name}.NAME]"])
    entries = {}
    for key, table in tables.items():
        if not isinstance(table, dict):
            problems.append(f"{name}.{key}: must be in a table headed [{name}.NAME]")
        elif not _NAME.fullmatch(key):
            problems.append(f"{name}.{key}: its name must be 1 to 100 letters, digits and . _ -")
        else:
            try:
                entries[key] = kind(**table)
            except pydantic.ValidationError as error:
                causes = Refusal.from_pydantic(error.errors()).problems
                problems += [f"{name}.{key}.{field}: {cause}" for field, cause in causes.items()]
    return Section(entries, problems)
