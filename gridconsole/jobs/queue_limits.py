"""A queue's limits on one request, and those limits in words. The controller asks here too."""

from collections.abc import Iterator, Set
from typing import NamedTuple

from gridconsole.formats.quantities import exact_duration_s
from gridconsole.formats.text import counted
from gridconsole.policy.document import PolicyDocument, Queue
from gridconsole.scheduler.model import Request

# By the field that a breach is reported on: the columns whose change could cause it.
_CAUSED_BY = {"queue": set(), "project": {"project_id"}, "time_limit_s": {"time_limit_s"}, "cpus": {"cpus", "nodes"}}
LIMITED = frozenset({"queue"}).union(*_CAUSED_BY.values())


class Breach(NamedTuple):
    field: str
    text: str


def queue_named(policy: PolicyDocument, name: str) -> Queue | None:
    return next((each for each in policy.queues if each.name.lower() == name.lower()), None)


def time_limit_in(queue: Queue, asked_s: int | None) -> int | None:
    return asked_s or min(filter(None, (queue.default_time_s, queue.max_time_s)), default=None)


def as_admitted(request: Request, queue: Queue) -> Request:
    return request._replace(queue=queue.name, time_limit_s=time_limit_in(queue, request.time_limit_s))


def is_for(queue: Queue, user: str, project: str | None) -> bool:
    is_named = user.lower() in map(str.lower, queue.users) or (project or "").lower() in map(str.lower, queue.projects)
    return is_named or not (queue.users or queue.projects)


def breaches(request: Request, queue: Queue, changed: Set[str] = LIMITED) -> list[Breach]:
    """A job that stays in its queue answers only for what it changes, since the limits may have tightened."""
    found = _breaches(request, queue)
    return [each for each in found if "queue" in changed or not changed.isdisjoint(_CAUSED_BY[each.field])]


def allows(policy: PolicyDocument, request: Request, changed: Set[str] = LIMITED) -> bool:
    """Whether it is within the limits of its own queue."""
    if (queue := queue_named(policy, request.queue)) is None:
        return not (request.queue or policy.queues)
    return not breaches(request, queue, changed)


def _breaches(request: Request, queue: Queue) -> Iterator[Breach]:
    subject = f"queue {queue.name}"
    if not queue.open:
        yield Breach("queue", f"{subject} is closed")
    if not is_for(queue, request.owner_name, request.project):
        work = f"in project {request.project}" if request.project else "outside a project"
        lists = " and ".join(name for name in ("users", "projects") if getattr(queue, name))
        yield Breach("project", f"{subject} is only for certain {lists}, and not for {request.owner_name} {work}")
    asked_s, cores = request.time_limit_s, request.nodes * request.cpus
    if queue.max_time_s and (asked_s is None or asked_s > queue.max_time_s):
        asked = exact_duration_s(asked_s) if asked_s else "unlimited time"
        longest = exact_duration_s(queue.max_time_s)
        yield Breach("time_limit_s", f"{subject} has a longest time of {longest} (max_time_s), and it asks for {asked}")
    asked = f"it asks for {cores:,}" + (f" on {request.nodes:,} nodes" if request.nodes > 1 else "")
    if queue.min_cpus and cores < queue.min_cpus:
        hint = "; its nodes are given whole, so ask for all their cores" if queue.exclusive else ""
        yield Breach(
            "cpus", f"{subject} takes at least {counted(queue.min_cpus, 'core')} (min_cpus), and {asked}{hint}"
        )
    if queue.max_cpus and cores > queue.max_cpus:
        yield Breach("cpus", f"{subject} takes at most {counted(queue.max_cpus, 'core')} (max_cpus), and {asked}")


def crowding(queue: Queue, waiting: int, tasks: int) -> list[Breach]:
    """For a user who has `waiting` tasks in the queue and brings `tasks` more."""
    most = queue.max_queued_per_user
    if most is None or waiting + tasks <= most:
        return []
    limit = f"queue {queue.name} holds at most {counted(most, 'waiting task')} for each user (max_queued_per_user)"
    if tasks > most:
        return [Breach("task_count", f"{limit}, and it has {tasks:,}")]
    return [Breach("queue", f"{limit}, and it would add {tasks:,} to {waiting:,}")]


def in_words(queue: Queue) -> str:
    least, most = queue.min_cpus, queue.max_cpus
    cores = f"{least or 1:,} to {most:,} cores" if most else least and f"{least:,} or more cores"
    per_user = {"running": queue.max_running_per_user, "waiting": queue.max_queued_per_user}
    tasks = " and ".join(f"{count:,} {state}" for state, count in per_user.items() if count)
    parts = [
        queue.max_time_s and f"up to {exact_duration_s(queue.max_time_s)}",
        cores,
        queue.exclusive and "whole nodes",
        tasks and f"at most {tasks}",
    ]
    return ", ".join(part for part in parts if part and isinstance(part, str)) or "no limits"
