"""`qsub`."""

from gridconsole.client.api import Client
from gridconsole.client.shims import pbs_terms, submitting
from gridconsole.client.shims.queue import Queue
from gridconsole.formats.jobfiles import pbs

_USAGE = "Usage: qsub [OPTIONS] [SCRIPT]. Options are those of #PBS lines, and -z, -terse and -W block=true."


def run(arguments: list[str]) -> int:
    # It is Grid Engine's, and PBS would read it as `-t erse`.
    if is_terse := "-terse" in arguments[: [*arguments, "--"].index("--")]:
        arguments.remove("-terse")
    options, path, script_arguments = pbs.split_command_line(arguments)
    typed = pbs.asked_of_command("", options)
    if typed & {"help", "version"}:
        print(pbs_terms.VERSION if "version" in typed else _USAGE)
        return 0
    text, surroundings = submitting.text_and_surroundings(path, is_needed=options[-1:] != ["--"])
    asked = pbs.asked_of_command(text, options)
    options[:0] = ["-Wblock=true"] * ("block" in asked)  # The reader warns of any but a typed one.
    reading = pbs.read(text, surroundings, options=options, arguments=script_arguments)
    with Client() as client:
        job = submitting.submit("qsub", client, reading)[0]
        if "z" not in asked:
            print(job.id if is_terse else pbs_terms.id_of(Queue(client).whole(job)))
        return submitting.exit_code_once_ended("qsub", client, job) if "block" in asked else 0
