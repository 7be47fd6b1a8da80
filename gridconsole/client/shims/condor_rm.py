"""`condor_rm`."""

from collections.abc import Iterable

from gridconsole.client.api import Client
from gridconsole.client.commands.display import say
from gridconsole.client.records import JobRow
from gridconsole.client.shims import condor_ads
from gridconsole.client.shims.invocation import Parser, Refusal, with_one_dash
from gridconsole.client.shims.queue import Entry, Queue, indices_in


def _remove(queue: Queue, job: JobRow, entries: list[Entry]) -> bool:
    return bool(entries) and queue.cancel(job, indices_in(entries))


def _report(removed: Iterable[bool], success: str, failure: str) -> int:
    is_done = any(list(removed))
    say(success if is_done else failure, aside=not is_done)
    return 0 if is_done else 1


def _remove_named(queue: Queue, jobs: list[JobRow], word: str) -> int:
    chosen = condor_ads.named_by(queue, jobs, word)
    match condor_ads.read_id(word):
        case (_, int()):
            removed = (
                _remove(queue, job, queue.entries(job, only=only))
                if job.summary is not None
                else queue.cancel(job, only)
                for job, only in chosen
            )
            return _report(removed, f"Job {word} marked for removal", f"Job {word} not found")
        case (cluster, None):
            which = f"in cluster {cluster}"
        case _:
            which = f'of user "{word}"'
    removed = (queue.cancel(job) for job, _ in chosen)
    return _report(removed, f"All jobs {which} have been marked for removal", f"Couldn't find/remove all jobs {which}")


def run(arguments: list[str]) -> int:
    parser = Parser("condor_rm")
    parser.add_argument("words", nargs="*", metavar="CLUSTER | CLUSTER.PROCESS | OWNER")
    parser.add_argument("-constraint", type=condor_ads.expression, action="append", default=[], help="among your own")
    parser.flag("-all", "-a", help="all of your own")
    parser.add_argument("-reason", help="it is not kept")
    parser.flag("-forcex", help="a job that ignores SIGTERM is killed anyway")
    options = parser.read(with_one_dash(arguments))
    if not (options.words or options.constraint or options.all):
        raise Refusal("You did not specify any jobs")
    with Client() as client:
        queue = Queue(client)
        jobs = queue.jobs(state="unfinished")
        codes = [_remove_named(queue, jobs, word) for word in options.words]
        mine = [job for job in jobs if (options.constraint or options.all) and job.owner == queue.me]
        for constraint in options.constraint:
            removed = (_remove(queue, job, condor_ads.satisfying(queue.entries(job), [constraint])) for job in mine)
            which = f"jobs matching constraint ({constraint})"
            codes.append(
                _report(removed, f"All {which} have been marked for removal", f"Couldn't find/remove all {which}")
            )
        if options.all:
            codes.append(_report(map(queue.cancel, mine), "All jobs have been marked for removal", "You have no jobs"))
    return max(codes)
