"""`sbatch`."""

from typing import Any

from gridconsole.client.api import Client
from gridconsole.client.commands.display import say
from gridconsole.client.shims import submitting
from gridconsole.client.shims.queue import Queue
from gridconsole.client.shims.slurm_terms import VERSION, job_or_element
from gridconsole.formats.jobfiles import slurm

_USAGE = "Usage: sbatch [OPTIONS] [SCRIPT [ARGUMENTS]]. Options are those of #SBATCH lines."


def _name_elements(queue: Queue, after: list[dict[str, Any]]) -> None:
    """A task of an array gives its own SLURM_JOB_ID to --dependency."""
    for each in after:
        job_id, only = job_or_element(queue, each["job"])
        if only:
            each |= {"job": job_id, "task": only[0].start}
            each.pop("by_task", None)


def run(arguments: list[str]) -> int:
    options, path, script_arguments = slurm.split_command_line(arguments)
    typed = slurm.asked_of_command("", options)
    if typed & {"help", "usage", "version"}:
        print(VERSION if "version" in typed else _USAGE)
        return 0
    text, surroundings = submitting.text_and_surroundings(path, is_needed="wrap" not in typed)
    asked = slurm.asked_of_command(text, options, surroundings.env)
    options += ["--wait"] * ("wait" in asked)  # Wherever it was asked for. The reader warns of any but a typed one.
    with Client() as client:

        def namesakes(name: str) -> list[int]:
            return [job.id for job in Queue(client).jobs(mine=True, state="unfinished") if job.name == name]

        reading = slurm.read(text, surroundings, options=options, arguments=script_arguments, namesakes=namesakes)
        if "test-only" in typed:
            submitting.show_warnings("sbatch", reading)
            say("sbatch: The script was understood. Nothing was submitted, and no limit was checked.", aside=True)
            return 0
        _name_elements(Queue(client), reading.steps[0].job.get("after", []))
        job = submitting.submit("sbatch", client, reading)[0]
        if "parsable" in asked or "quiet" not in asked:
            print(job.id if "parsable" in asked else f"Submitted batch job {job.id}")
        return submitting.exit_code_once_ended("sbatch", client, job) if "wait" in asked else 0
