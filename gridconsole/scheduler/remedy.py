"""The smallest change to a job that would let it run. Changes are guessed from one slot, then tried on them all."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice, product
from typing import Any, NamedTuple

from gridconsole.classad import UNDEFINED, Comparison, Expression, is_true, literal, parse
from gridconsole.formats.attributes import JOB_ATTRIBUTES, NODE_ATTRIBUTES
from gridconsole.formats.quantities import format_duration_s, format_size_mb
from gridconsole.formats.text import counted
from gridconsole.scheduler import ads
from gridconsole.scheduler.causes import failing_clauses, quoted
from gridconsole.scheduler.model import Amount, Job, Load, Request, Slot
from gridconsole.scheduler.policy import Booking
from gridconsole.scheduler.room import find_room, free_of, idle_gpus, within_reach
from gridconsole.scheduler.shapes import Shape
from gridconsole.scheduler.survey import HasTime, Survey, by_node, listed
from gridconsole.scheduler.terms import CLEARANCE_S, Bar, Obstacle, judge

_MOST_TRIED = 24
_MOST_PER_SLOT = 16
_MOST_CHANGES = 3
_SET_BY_US = frozenset(name.lower() for name in (*JOB_ATTRIBUTES, *NODE_ATTRIBUTES))
_FIELD_OF = {
    "requestcpus": "cpus",
    "requestmemory": "memory_mb",
    "requestgpus": "gpus",
    "allowedexecuteduration": "time_limit_s",
}


class Change(NamedTuple):
    size: float  # Up to 1, which is for giving something up altogether.
    words: str
    field: str
    value: Any

    def applied_to(self, request: Request) -> Request:
        value = self.value
        if self.field == "requirements":
            old, new = value
            clauses = (new if each == old else each.text for each in parse(request.requirements).split("&&"))
            value = " && ".join(f"({text}\n)" for text in clauses if text)
        elif self.field == "attributes":
            others = (each for each in request.attributes if each[0].lower() != value[0].lower())
            value = (*others, value)
        return request._replace(**{self.field: value})


Proposal = tuple[Change, ...]


class Remedy(NamedTuple):
    words: str
    node_count: int


def to_suit(
    job: Job, refusals: Iterable[tuple[Slot, list[Obstacle]]], survey: Survey, has_time: HasTime
) -> Remedy | None:
    """For a job that no slot would take."""
    shape, proposals = survey.shapes.of(job).forms[-1], dict[Proposal, None]()
    for slot, found in refusals:
        choices = [_against(each, job.request, shape, slot, survey.now) for each in found if has_time()]
        for choice in islice(product(*choices), _MOST_PER_SLOT):
            proposals[tuple(dict.fromkeys(change for changes in choice for change in changes))] = None
    return _first_that_works(job, proposals, survey, lambda changed: survey.suiting(changed, has_time))


def to_start_now(job: Job, crowded: Iterable[Slot], survey: Survey, has_time: HasTime) -> Remedy | None:
    """For a job that is waiting for room."""
    shape = survey.shapes.of(job).forms[-1]
    if shape.nodes > 1 or (shape.queue and shape.queue.exclusive):
        return None
    roomiest = sorted(
        (slot for slot in crowded if not slot.number and min(free_of(slot, slot.node.load)) > 0),
        key=lambda slot: free_of(slot, slot.node.load),
    )[-_MOST_TRIED:]
    proposals = {_to_fit(job.request, shape, slot, slot.node.load, survey.now): None for slot in roomiest}

    def with_room(changed: Shape) -> Iterator[Slot]:
        for alike in survey.classes(changed.reads, has_time):
            if terms := judge(changed.forms[-1], alike.sample, survey.now):
                yield from (slot for slot in alike.slots if not slot.node.kept_for and find_room(terms, slot))

    return _first_that_works(job, proposals, survey, with_room)


def _first_that_works(
    job: Job, proposals: Iterable[Proposal], survey: Survey, would_do: Callable[[Shape], Iterable[Slot]]
) -> Remedy | None:
    modest = (each for each in proposals if 0 < len(each) <= _MOST_CHANGES)
    for proposal in sorted(modest, key=lambda each: (len(each), sum(change.size for change in each)))[:_MOST_TRIED]:
        request = job.request
        for change in proposal:
            request = change.applied_to(request)
        slots = would_do(survey.shapes.of(replace(job, request=request)))
        if nodes := by_node(slot for slot in slots if slot.node.accepting):
            return Remedy(_in_words(proposal), len(nodes))
    return None


def _in_words(proposal: Proposal) -> str:
    first, *rest = (change.words for change in proposal)
    is_all_amounts = all(words.startswith("at ") for words in (first, *rest))
    return listed([first, *(words.removeprefix("at ") if is_all_amounts else words for words in rest)])


def _against(obstacle: Obstacle, request: Request, shape: Shape, slot: Slot, now: float) -> list[Proposal]:
    """Each of these might overcome it."""
    of_model = sorted((gpu.memory_mb for gpu in slot.gpus if shape.gpu_model in gpu.model.casefold()), reverse=True)
    match obstacle.bar, obstacle.source:
        case Bar.CORES, _:
            return [(_amount(request, "cpus", slot.cpus),), _to_fit_idle(request, shape, slot, now)]
        case Bar.MEMORY, _:
            return [(_amount(request, "memory_mb", _round(slot.memory_mb)),), _to_fit_idle(request, shape, slot, now)]
        case Bar.GPUS, _:
            return [(_amount(request, "gpus", len(slot.gpus)),)]
        case Bar.GPU_MODEL, _:
            fewer = [(_amount(request, "gpus", len(of_model)),)] if of_model else []
            return [*fewer, (Change(0.9, "with any model of GPU", "gpu_model", ""),)]
        case Bar.GPU_MEMORY, _:
            return [(_amount(request, "gpu_memory_mb", _round(of_model[shape.gpus - 1])),)]
        case Bar.REQUIREMENTS, Expression() as requirements:
            clauses = failing_clauses(requirements, shape.ad, slot.ad, now)
            return [tuple(_relaxed(clause, slot) for clause in clauses)]
        case Bar.START, Expression() as start:
            clauses = failing_clauses(start, slot.ad, shape.ad, now)[: _MOST_CHANGES + 1]
            options = [list(_to_satisfy(each, request, shape, slot, now)) for each in clauses]
            return list(islice(product(*options), _MOST_PER_SLOT))
        case Bar.BOOKED, Booking(starts=starts) if (seconds := int(starts - now - 2 * CLEARANCE_S)) >= 60:
            unit = next(each for each in (86400, 3600, 60) if seconds >= each)
            return [(_amount(request, "time_limit_s", seconds - seconds % unit),)]
        case Bar.BOOKED, _ if shape.gpus > 1 and (terms := judge(replace(shape, gpus=1), slot, now)):
            return [(_amount(request, "gpus", sum(each.is_usable for each in terms.gpus)),)]
        case Bar.RESERVED, _:
            return [_to_fit(request, shape, slot, Load(), now)]
    return []


def _round(memory_mb: int) -> int:
    """Nodes of one size differ by a few MiB."""
    return memory_mb - memory_mb % 1024 if memory_mb > 2048 else memory_mb


def _amount(request: Request, field: str, value: int) -> Change:
    asked = getattr(request, field) or 0
    words = {
        "cpus": f"at {counted(value, 'core')}",
        "memory_mb": f"at {format_size_mb(value)}",
        "gpus": f"with {counted(value, 'GPU')}" if value else "without a GPU",
        "gpu_memory_mb": f"at {format_size_mb(value)} of GPU memory",
        "time_limit_s": f"with a time limit of {format_duration_s(value)}",
    }
    return Change(abs(asked - value) / max(asked, value, 1), words[field], field, value)


def _to_fit_idle(request: Request, shape: Shape, slot: Slot, now: float) -> Proposal:
    """Where part of a slot is reserved, all of it is still too much."""
    least = replace(shape, cpus=1, memory_mb=None)
    return _to_fit(request, least, slot, Load(), now) if slot.reservations else ()


def _to_fit(request: Request, shape: Shape, slot: Slot, load: Load, now: float) -> Proposal:
    if slot.number or (terms := judge(shape, slot, now)) is None:
        return ()
    idle = idle_gpus(terms, slot, load)
    taken = [each for each in idle if each.is_usable][: terms.gpu_count]
    reach = within_reach(free_of(slot, load), idle, taken, borrowing=terms.may_borrow)
    if min(reach) <= 0 or (terms.gpu_count and not taken):
        return ()
    wanted = Amount(request.cpus, request.memory_mb or slot.memory_mb * min(request.cpus, reach.cpus) // slot.cpus)
    changes = (
        wanted.cpus > reach.cpus and _amount(request, "cpus", reach.cpus),
        wanted.memory_mb > reach.memory_mb and _amount(request, "memory_mb", _round(reach.memory_mb)),
        terms.gpu_count > len(taken) and _amount(request, "gpus", len(taken)),
    )
    return tuple(change for change in changes if change)


def _relaxed(clause: Expression, slot: Slot) -> Change:
    """A threshold moves to what the slot has. Any other clause is dropped."""
    if (found := clause.comparison()) and found.operator in ("<", "<=", ">", ">="):
        name, asked = found.reference.name, found.value
        has = slot.ad.get(name.lower())
        if isinstance(has, int | float) and isinstance(asked, int | float) and name.lower() not in ads.MEASURED:
            text = f"{name} {found.operator[0]}= {literal(has)}"
            size = min(1.0, abs(asked - has) / max(abs(asked), abs(has), 1))
            return Change(size, f"with {text}", "requirements", (clause, text))
    return Change(1.0, f"without {quoted(clause)}", "requirements", (clause, ""))


def _to_satisfy(clause: Expression, request: Request, shape: Shape, slot: Slot, now: float) -> Iterator[Change]:
    """What the job could say of itself to make some comparison in a START true."""
    for leaf in islice(ads.leaves(clause), 4 * _MOST_PER_SLOT):
        found = leaf.comparison() or _bare_name(leaf)
        if found is None or is_true(leaf.evaluate(slot.ad, shape.ad, now)):
            continue
        name, value = found.reference.name, found.value
        if (field := _FIELD_OF.get(name.lower())) and type(value) is int:
            value += {"<": -1, ">": 1}.get(found.operator, 0)
            if (field != "gpus") <= value < 2**31:
                yield _amount(request, field, value)
        elif name.lower() not in _SET_BY_US and name.lower() not in slot.ad:
            if found.operator in ("==", "=?=", "<=", ">=") and value is not UNDEFINED:
                yield Change(1.0, f"with the attribute {name} = {literal(value)}", "attributes", (name, literal(value)))
            elif found.operator == "=!=":
                yield Change(1.0, f"without the attribute {name}", "attributes", (name, "undefined"))


def _bare_name(leaf: Expression) -> Comparison | None:
    is_bare = len(leaf.references) == 1 and leaf.text.lower().removeprefix("target.") in leaf.reads
    return Comparison(leaf.references[0], "==", True) if is_bare else None
