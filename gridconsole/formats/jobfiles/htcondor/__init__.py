"""HTCondor submit files, read as condor_submit reads them."""

import itertools
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

from gridconsole.formats.jobfiles.batch import MAX_NAME_LENGTH
from gridconsole.formats.jobfiles.htcondor.budget import Budget
from gridconsole.formats.jobfiles.htcondor.items import is_queue
from gridconsole.formats.jobfiles.htcondor.lines import Line, lines_of
from gridconsole.formats.jobfiles.htcondor.statements import SETTING
from gridconsole.formats.jobfiles.htcondor.submission import Submission, about_unused, in_order
from gridconsole.formats.jobfiles.reading import Reading, Surroundings
from gridconsole.formats.text import one_line

_QUEUE = re.compile(r"^[ \t]*queue(?:[ \t]*\r?$|[ \t]+[^\s=])", re.MULTILINE | re.IGNORECASE)
_COMMAND = re.compile(
    r"^\ufeff?[ \t]*(?:(?:executable|universe|arguments|shell|request_\w+)[ \t]*=|include[ \t]*:)",
    re.MULTILINE | re.IGNORECASE,
)


def looks_like(text: str) -> bool:
    """One that lacks its commands or its queue statement counts too, so that it is refused and not run by a shell."""
    has_queue, has_command = bool(_QUEUE.search(text)), bool(_COMMAND.search(text))
    if has_queue == has_command:
        return has_queue
    return all(SETTING.fullmatch(line.text) or is_queue(line.text) for line in lines_of(text))


def read(
    text: str,
    surroundings: Surroundings,
    *,
    definitions: Sequence[str] = (),
    commands: Sequence[str] = (),
    queue: str = "",
) -> Reading:
    """As for condor_submit: `definitions` come before the file, `commands` override it, and `queue` ends it."""
    given = [Line(each.strip()) for each in commands]
    ending = [line for line in given if is_queue(line.text)] + [Line(f"queue {queue}")] * bool(queue)
    lines = _without_queue(lines_of(text)) if ending else lines_of(text)
    submission = Submission(surroundings, Budget(surroundings.allowance))
    submission.read(
        itertools.chain((Line(each.strip()) for each in definitions), lines, ending),
        [line for line in given if not is_queue(line.text)],
    )
    name = submission.name or one_line(posixpath.basename(surroundings.file_name))[:MAX_NAME_LENGTH] or "condor_submit"
    steps = submission.steps(name)
    return Reading("htcondor", steps, in_order([*submission.warnings, *about_unused(submission.unused())]), name)


def _without_queue(lines: Iterable[Line]) -> Iterator[Line]:
    for line in lines:
        if is_queue(line.text):
            raise line.refusal("the file has a queue statement, so the command line cannot give one")
        yield line
