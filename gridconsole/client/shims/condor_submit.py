"""`condor_submit`."""

import re

from gridconsole.client.api import Client
from gridconsole.client.shims import submitting
from gridconsole.client.shims.invocation import Parser, Refusal, with_one_dash
from gridconsole.formats.indices import parse_indices
from gridconsole.formats.jobfiles import htcondor

_SETTING = re.compile(r"[+A-Za-z_][\w.]*\s*=.*", re.DOTALL)


def run(arguments: list[str]) -> int:
    parser = Parser("condor_submit")
    parser.add_argument("words", nargs="*", metavar="FILE | NAME=VALUE")
    parser.add_argument("-append", "-a", action="append", default=[], metavar="COMMAND")
    parser.add_argument("-batch-name")
    parser.add_argument("-file")
    parser.flag("-queue", help="all that follows is the queue statement")
    parser.flag("-terse")
    parser.flag("-spool", help="input files are always sent along")
    arguments = with_one_dash(arguments)
    # argparse cannot mix free words with an option that takes all the rest.
    at = next((at for at, word in enumerate(arguments) if len(word) > 1 and "-queue".startswith(word)), len(arguments))
    statement = " ".join(arguments[at + 1 :]) or ("1" if at < len(arguments) else "")
    options = parser.read(arguments[:at])
    definitions, commands = list(filter(_SETTING.fullmatch, options.words)), options.append
    if options.batch_name:
        commands.append(f"batch_name = {options.batch_name}")
    paths = [word for word in (options.file, *options.words) if word and not _SETTING.fullmatch(word)]
    if len(paths) > 1:
        raise Refusal(f"Give one submit file, not {paths[0]} and {paths[1]}")
    text, surroundings = submitting.text_and_surroundings(next(iter(paths), None))
    reading = htcondor.read(text, surroundings, definitions=definitions, commands=commands, queue=statement)
    with Client() as client:
        jobs = submitting.submit("condor_submit", client, reading)
    for cluster in (job.id for job in jobs if not job.part_of):
        parts = [job for job in jobs if cluster in (job.id, job.part_of)]
        count, last = sum(job.task_count for job in parts), max(parse_indices(job.indices)[-1][-1] for job in parts)
        if options.terse:
            print(f"{cluster}.0 - {cluster}.{last}")
        else:
            print(f"Submitting job(s){'.' * min(count, 100)}\n{count} job(s) submitted to cluster {cluster}.")
    return 0
