"""`qdel`."""

from http import HTTPStatus

from gridconsole.client.api import Client
from gridconsole.client.errors import GridError
from gridconsole.client.shims import pbs_terms
from gridconsole.client.shims.invocation import Parser, Refusal, complain
from gridconsole.client.shims.queue import Queue
from gridconsole.formats.indices import parse_indices


def _delete(queue: Queue, word: str, indices: list[range] | None) -> None:
    job_id, only = pbs_terms.read_id(word)
    if not (job := queue.find(job_id)):
        raise Refusal(f"Unknown Job Id {word}", pbs_terms.UNKNOWN_JOB)
    try:
        if not queue.cancel(job, only or indices):
            if not job.is_finished and (only or indices):
                raise Refusal(f"Unknown Job Id {word}", pbs_terms.UNKNOWN_JOB)
            raise Refusal(f"Job has finished {word}", pbs_terms.HAS_FINISHED)
    except GridError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise
        raise Refusal(f"Unauthorized Request {word}", pbs_terms.NOT_AUTHORISED) from None


def run(arguments: list[str]) -> int:
    parser = Parser("qdel")
    parser.add_argument("ids", nargs="+", help="or `all`, for all of your own")
    parser.add_argument("-t", type=parse_indices, dest="indices", help="only these tasks of an array")
    parser.add_argument("-W", choices=["force"], help="a job that ignores SIGTERM is killed anyway")
    options, code = parser.read(arguments), 0
    with Client() as client:
        queue = Queue(client)
        if [word.lower() for word in options.ids] == ["all"]:
            client.act_on_many("cancel", mine=True, state="unfinished")
            return 0
        for word in options.ids:
            try:
                _delete(queue, word, options.indices)
            except Refusal as refusal:
                complain("qdel", str(refusal))
                code = refusal.code
    return code
