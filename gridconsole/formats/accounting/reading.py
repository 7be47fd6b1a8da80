"""Any accounting log as a stream of records."""

from collections.abc import Sequence
from itertools import chain
from typing import IO

from gridconsole.formats.accounting import clock, delimited, htcondor, own_csv, pbs, sacct, swf
from gridconsole.formats.accounting.lines import MAX_LINE, Lines, numbered_lines
from gridconsole.formats.accounting.records import Log, UnreadableLog

_RECOGNISERS = {
    "pbs": pbs.recognises,
    "swf": swf.recognises,
    "htcondor": htcondor.recognises,
    "csv": lambda line: bool(delimited.header_of(line, own_csv.KIND)),
    "sacct": lambda line: bool(delimited.header_of(line, sacct.KIND)),
}
FORMATS = tuple(sorted(_RECOGNISERS))
_LINES_LOOKED_AT = 1000


def read_log(
    file: IO[bytes], *, zone: str | None, format: str | None = None, columns: Sequence[str] | None = None
) -> Log:
    """`zone` is that of times which have no offset. `columns` are for a table that has no header."""
    lines = numbered_lines(file)
    head = _head(lines)
    texts = [line for _, line in head if line.strip()]
    if not texts:
        raise UnreadableLog("The file is empty.")
    seen = next((name for line in texts for name, recognises in _RECOGNISERS.items() if recognises(line)), None)
    format = format or seen or ("sacct" if columns else None)
    lines = chain(head, lines)
    if format == "swf":
        return swf.read(lines)
    if format == "pbs":
        return pbs.read(lines)
    if format == "htcondor":
        return htcondor.read(lines, is_json=any(line.lstrip(" \t[").startswith("{") for line in texts[:10]))
    if format is None or (format != seen and not (columns and format == "sacct")):
        raise UnreadableLog(_why_unrecognised(texts, format))
    day_first = None
    if clock.has_slashed_dates(texts):
        day_first = clock.puts_day_first(line for _, line in lines)
        file.seek(0)
        lines = numbered_lines(file)
    times = clock.Clock(zone, day_first, has_exact_serials=clock.has_exact_serials(texts))
    if format == "csv":
        return own_csv.read(lines, times)
    layout = delimited.layout_for(columns, texts) if columns and format != seen else None
    return sacct.read(lines, times, layout, iter(head))


def _head(lines: Lines) -> list[tuple[int, str]]:
    head, size = [], 0
    for entry in lines:
        head.append(entry)
        size += len(entry[1])
        if len(head) >= _LINES_LOOKED_AT or size > MAX_LINE:
            break
    return head


def _why_unrecognised(texts: Sequence[str], format: str | None) -> str:
    if texts[0].lstrip().startswith(("{", "[")):
        return "The file is JSON with no ClusterId, so it is not HTCondor's. From Slurm, use sacct --parsable2."
    if texts[0].split()[:2] == ["ID", "OWNER"]:
        return "This is condor_history's summary, which leaves too much out. Use condor_history -long or -json."
    if format == "csv":
        return "The file has no header that names the columns job, outcome and submitted."
    if (width := max(texts[0].count(separator) for separator in "|\t;,") + 1) > 3 or format:
        cause = f"The file has no header with a JobID column; its first row has {width} values"
        return f"{cause}. If it is sacct's, give the list of its columns, as in --columns JobID,User,Submit,..."
    return "The file is not an accounting log of Slurm, HTCondor, PBS or Torque, nor an SWF trace."
