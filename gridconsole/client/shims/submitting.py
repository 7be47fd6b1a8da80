"""What sbatch, qsub and condor_submit have in common."""

import sys

from gridconsole.client.api import Client
from gridconsole.client.commands.following import patiently
from gridconsole.client.jobfiles import LocalFiles, local_surroundings, submit_reading
from gridconsole.client.records import Job, NewJob
from gridconsole.client.shims.invocation import Refusal, warn
from gridconsole.client.shims.queue import Queue
from gridconsole.formats.jobfiles.detect import decoded
from gridconsole.formats.jobfiles.reading import MAX_FILE_BYTES, Reading, Surroundings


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


def submit(name: str, client: Client, reading: Reading) -> list[Job]:
    show_warnings(name, reading)
    jobs = submit_reading(client, reading)
    for job in jobs:
        for text in job.warnings if isinstance(job, NewJob) else ():
            warn(name, text)
    return jobs


def exit_code_once_ended(client: Client, job: Job) -> int:
    """The highest of its tasks', or 1 if it did not succeed and none of them says why."""
    sys.stdout.flush()
    ended = patiently(lambda: client.wait(job.id))
    if ended.state == "completed":
        return 0
    failures = patiently(lambda: list(Queue(client).tasks(ended, "failed")))
    return min(255, max((task.exit_code for task in failures if task.exit_code), default=1))
