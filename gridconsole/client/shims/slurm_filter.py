"""The options by which squeue, scancel and sacct choose jobs."""

from argparse import Namespace
from collections.abc import Iterator, Mapping
from typing import Unpack

from gridconsole.client.records import JobFilter, JobRow
from gridconsole.client.shims.invocation import Parser
from gridconsole.client.shims.queue import Queue, queue_of


def add_options(parser: Parser, *, name: tuple[str, ...], partition: str, state: tuple[str, ...]) -> None:
    parser.list_of("-u", "--user", "--users", dest="users")
    parser.flag("--me")
    parser.list_of(*name, dest="names")
    parser.list_of(partition, "--partition", dest="partitions")
    parser.list_of("-A", "--account", "--accounts", dest="accounts")
    parser.list_of(*state, dest="states")
    parser.add_argument("-M", "--clusters", help="the console is the only one")


def chosen_jobs(
    queue: Queue, options: Namespace, ids: Mapping[int, object], /, **wanted: Unpack[JobFilter]
) -> Iterator[JobRow]:
    """`wanted` applies only when there are no ids."""
    owners = {queue.owner_for(name) for name in options.users} | ({queue.me} if options.me else set())
    for job in filter(None, map(queue.find, ids)) if ids else queue.jobs(owners, **wanted):
        facts = job.owner, job.name, queue_of(job), job.project
        limits = owners, options.names, options.partitions, options.accounts
        if all(not allowed or fact in allowed for fact, allowed in zip(facts, limits, strict=True)):
            yield job
