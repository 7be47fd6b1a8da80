"""Lists in a value. `arguments` and `environment` have a new syntax, in double quotes, and an old one."""

import re

from gridconsole.formats.jobfiles.batch import short_path
from gridconsole.formats.jobfiles.htcondor.late import shown

_SPACES = " \t\n\r"
_WORD = re.compile(rf"(?:'[^']*'|[^'{_SPACES}])+|'")
_QUOTED = re.compile(r"'((?:[^']|'')*)'")
_URL = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)
_OLD_WORD = re.compile(rf"[^{_SPACES}]+")


def split_arguments(text: str) -> list[str]:
    if text.startswith('"'):
        return _split_new(text)
    if re.search(r'(?<!\\)"', text):
        raise ValueError('write a double quote as \\", or put the whole value in double quotes and write it as ""')
    return _OLD_WORD.findall(text.replace('\\"', '"'))


def split_environment(text: str) -> dict[str, str]:
    entries = _split_new(text) if text.startswith('"') else [each.lstrip() for each in re.split("[;\n]", text)]
    variables = {}
    for entry in filter(None, entries):
        name, has_value, value = entry.partition("=")
        if not name or not has_value:
            raise ValueError(f"{shown(entry)} is not NAME=VALUE")
        variables[name] = value
    return variables


def _split_new(text: str) -> list[str]:
    inside = text[1:-1]
    if len(text) < 2 or not text.endswith('"') or '"' in inside.replace('""', ""):
        raise ValueError('a value that starts with a double quote must end with one. Write any between them as ""')
    words = _WORD.findall(inside.replace('""', '"'))
    if "'" in words:
        raise ValueError("a single quote is never closed. Inside single quotes, write one as ''")
    return [_QUOTED.sub(lambda found: found[1].replace("''", "'"), word) for word in words]


def unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text


def split_list(text: str) -> list[str]:
    """At commas only, so that a name may hold spaces."""
    return [name for each in unquoted(text).split(",") if (name := each.strip())]


def file_path(path: str) -> str:
    if _URL.match(path):
        raise ValueError(f"{shown(path)} is a URL, and only files are transferred. Have the job fetch or send it")
    return short_path(path)
