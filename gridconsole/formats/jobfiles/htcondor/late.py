"""Values that are known only once a task runs. They pass through macros as marks, and end as placeholders.

So `queue 1000000` is read once, and not a million times. A mark is set off by NUL, which no job file can hold.
"""

import re

from gridconsole.formats import text as formats_text
from gridconsole.formats.placeholders import escaped, placeholder

_MARK = re.compile("\0([a-z]+)([0-9]*)\0")
_MACROS = {"job": "$(Cluster)", "task": "$(Process)", "scratch": "$$(CondorScratchDir)", "node": "$$(Machine)"}


class DiffersByTask(Exception):
    """A placeholder will not do here, so the tasks must be read one at a time."""


def mark(name: str, width: int = 0) -> str:
    return f"\0{name}{width or ''}\0"


CLUSTER, PROCESS, SCRATCH, MACHINE = map(mark, ("job", "task", "scratch", "node"))


def with_placeholders(text: str) -> str:
    if "\0" not in text:
        return escaped(text)
    return _MARK.sub(lambda found: placeholder(found[1], int(found[2] or 0)), escaped(text))


def without_marks(text: str) -> str:
    return _MARK.sub("", text)


def shown(text: str) -> str:
    """For a message, with each mark as a macro again."""
    return formats_text.shown(_MARK.sub(lambda found: _MACROS[found[1]], text))


def need_index(text: str) -> None:
    if "\0task" in text:
        raise DiffersByTask


def known_now(text: str) -> str:
    need_index(text)
    if "\0" in text:
        what = "$(Cluster)" if "\0job" in text else "$$()"
        raise ValueError(f"{what} cannot be used here, since it has no value until the job is submitted")
    return text
