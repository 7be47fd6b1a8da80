"""`scancel`."""

from gridconsole.client.api import Client
from gridconsole.client.commands.display import say
from gridconsole.client.errors import GridError, Unreachable
from gridconsole.client.shims import slurm_filter
from gridconsole.client.shims import slurm_terms as terms
from gridconsole.client.shims.invocation import Parser, Refusal, complain
from gridconsole.client.shims.queue import Queue, indices_in


def run(arguments: list[str]) -> int:
    parser = Parser("scancel", terms.VERSION)
    slurm_filter.add_options(parser, name=("-n", "--name", "--jobname"), partition="-p", state=("-t", "--state"))
    parser.add_argument("ids", nargs="*")
    parser.add_argument("-s", "--signal", help="only KILL, which cancels")
    parser.flag("-Q", "--quiet")
    parser.flag("-v", "--verbose")
    parser.flag("-b", "--batch", "-f", "--full", help="a job is always ended whole")
    options = parser.read(arguments)
    if options.signal and options.signal.upper().removeprefix("SIG") not in ("KILL", "9"):
        raise Refusal(f"--signal={options.signal} is not supported: a job can be cancelled, but not sent a signal")
    code, states = 0, terms.read_states(options.states)
    with Client() as client:
        queue = Queue(client)
        ids = terms.read_ids(queue, options.ids)
        if not any((ids, states, options.users, options.me, options.names, options.partitions, options.accounts)):
            raise Refusal("No job identification provided")
        options.me = options.me or not (ids or options.users)  # Or an operator's `-n test` would end everyone's.
        for job_id in ids:
            if not options.quiet and not queue.find(job_id):  # Slurm exits with 0 all the same.
                complain("scancel", f"Kill job error on job id {job_id}: Invalid job id specified")
        for job in slurm_filter.chosen_jobs(queue, options, ids, state="unfinished"):
            only = ids.get(job.id)
            if states:
                entries = [entry for entry in queue.entries(job, only=only) if terms.state_of(entry) in states]
                only = indices_in(entries)
            try:
                if queue.cancel(job, only) and options.verbose:
                    say(f"scancel: Terminating job {job.id}", aside=True)
            except Unreachable:
                raise
            except GridError as error:
                complain("scancel", f"Kill job error on job id {job.id}: {error}")
                code = 1
    return code
