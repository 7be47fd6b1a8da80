"""What sbatch, qsub and condor_submit have in common."""

import sys

from gridconsole.client.api import Client
from gridconsole.client.commands.following import patiently
from gridconsole.client.commands.waiting import bring_home
from gridconsole.client.errors import GridError
from gridconsole.client.jobfiles import LocalFiles, local_surroundings, submit_reading
from gridconsole.client.records import Job, NewJob, Task
from gridconsole.client.shims.invocation import Refusal, complain, warn
from gridconsole.client.shims.queue import DEFAULT_QUEUE, Queue
from gridconsole.formats.jobfiles.detect import decoded
from gridconsole.formats.jobfiles.reading import MAX_FILE_BYTES, Reading, Surroundings

# A script from another site names that site's queues and accounts.
_WITHOUT = {
    ("sbatch", "queue"): "--partition=",
    ("sbatch", "project"): "--account=",
    ("sbatch", "resources"): "--licenses=",
    ("qsub", "queue"): "-q ''",
    ("qsub", "project"): "-A '' -P ''",
}


def text_and_surroundings(path: str | None, *, is_needed: bool = True) -> tuple[str, Surroundings]:
    """With no path, or `-`, it is read from standard input."""
    path = "" if path in (None, "-") else path
    try:
        surroundings = local_surroundings(path or "")
    except FileNotFoundError:
        raise Refusal("The current folder no longer exists") from None
    if not path:
        return decoded(sys.stdin.buffer.read(MAX_FILE_BYTES + 1)) if is_needed else "", surroundings
    try:
        return decoded(LocalFiles("").read(path)), surroundings
    except OSError as error:
        raise Refusal(f"Unable to open file {path}: {error.strerror}") from None


def show_warnings(name: str, reading: Reading) -> None:
    for remark in reading.warnings:
        warn(name, str(remark))


def _sent(name: str, client: Client, reading: Reading) -> list[Job]:
    try:
        return submit_reading(client, reading)
    except GridError as error:
        job = reading.steps[0].job
        at_fault = [field for field in error.fields if job.get(field)]
        if "queue" in at_fault and job["queue"] == DEFAULT_QUEUE and not Queue(client).queues:
            del job["queue"]
            return _sent(name, client, reading)
        if options := [_WITHOUT[name, field] for field in at_fault if (name, field) in _WITHOUT]:
            raise Refusal(f"{str(error).removesuffix('.')}. To do without, add {' '.join(options)}") from None
        raise


def submit(name: str, client: Client, reading: Reading) -> list[Job]:
    show_warnings(name, reading)
    jobs = _sent(name, client, reading)
    for job in jobs:
        for text in job.warnings if isinstance(job, NewJob) else ():
            warn(name, text)
    return jobs


def _cause_from_outside(task: Task) -> str:
    reason = task.attempts[-1].reason if task.attempts else task.reason
    return "" if reason.startswith("Exited") else reason


def exit_code_once_ended(name: str, client: Client, job: Job) -> int:
    """The highest of its tasks', or 1 if it did not succeed and none of them says why. Its files are fetched."""
    sys.stdout.flush()
    ended = patiently(lambda: client.wait(job.id))
    is_home = bring_home(client, ended, quiet=True)
    if ended.state == "completed":
        return int(not is_home)
    failures = patiently(lambda: list(Queue(client).tasks(ended, "failed")))
    # The other schedulers write such a cause in the job's output.
    if cause := next((text for task in failures if (text := _cause_from_outside(task))), ""):
        complain(name, f"Job {job.id}: {cause}")
    return min(255, max((task.exit_code for task in failures if task.exit_code), default=1))
