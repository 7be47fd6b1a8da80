"""`qsub`."""

import re

from gridconsole.client.api import Client
from gridconsole.client.shims import pbs_terms, submitting
from gridconsole.client.shims.invocation import take_flags
from gridconsole.client.shims.queue import Queue
from gridconsole.formats.jobfiles import pbs


def _take_block(options: list[str]) -> bool:
    """Removes `-W block=true`, which is for qsub itself."""
    for position, word in enumerate(options):
        found = re.fullmatch(r"(-W)?block=(true|false)", word, re.IGNORECASE)
        if found and (found[1] or options[position - 1 : position] == ["-W"]):
            del options[position - (not found[1]) : position + 1]
            return found[2].lower() == "true"
    return False


def run(arguments: list[str]) -> int:
    if arguments[:1] == ["--help"]:
        print("Usage: qsub [OPTIONS] [SCRIPT]. Options are those of #PBS lines, and -z, -terse and -W block=true.")
        return 0
    is_terse = take_flags(arguments, "-terse")
    given, path, script_arguments = pbs.split_command_line(arguments)
    options = list(given)
    is_silent, blocks = take_flags(options, "-z"), _take_block(options)
    text, surroundings = submitting.text_and_surroundings(path, is_needed="--" not in options)
    reading = pbs.read(text, surroundings, options=options, arguments=script_arguments)
    with Client() as client:
        job = submitting.submit("qsub", client, reading)[0]
        if not is_silent:
            print(job.id if is_terse else pbs_terms.id_of(Queue(client).whole(job)))
        return submitting.exit_code_once_ended(client, job) if blocks else 0
