"""`sbatch`."""

from gridconsole.client.api import Client
from gridconsole.client.shims import submitting
from gridconsole.client.shims.invocation import take_flags
from gridconsole.client.shims.slurm_terms import answer_help_or_version
from gridconsole.formats.jobfiles import slurm


def run(arguments: list[str]) -> int:
    if answer_help_or_version(arguments, "sbatch [OPTIONS] [SCRIPT [ARGUMENTS]]. Options are those of #SBATCH lines."):
        return 0
    given, path, script_arguments = slurm.split_command_line(arguments)
    options = list(given)
    is_parsable, waits = take_flags(options, "--parsable"), take_flags(options, "--wait", "-W")
    is_quiet = take_flags(options, "--quiet", "-Q")
    is_wrapped = any(word.partition("=")[0] == "--wrap" for word in options)
    text, surroundings = submitting.text_and_surroundings(path, is_needed=not is_wrapped)
    reading = slurm.read(text, surroundings, options=options, arguments=script_arguments)
    with Client() as client:
        job = submitting.submit("sbatch", client, reading)[0]
        if is_parsable or not is_quiet:
            print(job.id if is_parsable else f"Submitted batch job {job.id}")
        return submitting.exit_code_once_ended(client, job) if waits else 0
