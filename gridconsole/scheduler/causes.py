"""What keeps a job off a slot, in words."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, cast

from gridconsole.classad import Ad, Expression, is_true
from gridconsole.formats.quantities import format_duration_s, format_size_mb
from gridconsole.formats.text import counted, one_line
from gridconsole.scheduler import ads
from gridconsole.scheduler.findings import ReasonKind
from gridconsole.scheduler.limits import Holder, Stop
from gridconsole.scheduler.model import BENCHMARKING, RECLAIMED, STOPPED, Node, Request, Slot
from gridconsole.scheduler.policy import Booking, Rule
from gridconsole.scheduler.room import Terms, free_of, idle_gpus, lacks_disk
from gridconsole.scheduler.shapes import Shape
from gridconsole.scheduler.terms import Bar, Obstacle, binding, bookings_of_idle_gpus

_QUOTED_LENGTH = 120
_PASSING = (STOPPED, BENCHMARKING, RECLAIMED)
_NOUNS = {"cpus": "core", "gpus": "GPU"}


class Cause(NamedTuple):
    kind: ReasonKind
    text: str
    wish: str  # It completes "No node ...", or for a passing cause "Waiting its turn for ...".
    lasting: bool = True
    clause: Expression | None = None

    @property
    def public_wish(self) -> str:
        return "meets its requirements" if self.kind == "requirements" else self.wish


CONSOLE_ONLY = Cause("node", "It is the console's own machine, and takes only admins' jobs.", "is open to its owner")
OFFLINE = Cause("node", "Offline.", "is online")
DRAINED = Cause("node", "Drained, so it takes no new work.", "is taking work")


def not_accepting(node: Node) -> Cause:
    if node.pause:
        return Cause("node", f"It is {node.pause}.", "is taking work", lasting=node.pause not in _PASSING)
    return DRAINED if node.online else OFFLINE


def quoted(expression: Expression) -> str:
    text = one_line(expression.text)
    return text if len(text) <= _QUOTED_LENGTH else f"{text[: _QUOTED_LENGTH - 1]}…"


def causes_of(obstacle: Obstacle, request: Request, shape: Shape, slot: Slot, now: float) -> Iterator[Cause]:
    match obstacle.bar, obstacle.source:
        case Bar.REQUIREMENTS, Expression() as requirements:
            for clause in failing_clauses(requirements, shape.ad, slot.ad, now):
                lasting = not _drifts(clause, shape, slot)
                yield Cause("requirements", one_line(clause.text), f"meets {quoted(clause)}", lasting, clause)
        case Bar.REQUIREMENTS, _:
            yield Cause("requirements", "Its requirements cannot be read.", "meets its requirements")
        case Bar.ANOTHERS, _:
            yield Cause("reservation", "It runs as another user, and takes only their jobs.", "is yours", lasting=False)
        case Bar.START, Expression() as start:
            for clause in failing_clauses(start, slot.ad, shape.ad, now):
                lasting = not _drifts(clause, shape, slot)
                wish = f"accepts it under the pool's START, which needs {quoted(clause)}"
                yield Cause("start", f"START needs {one_line(clause.text)}", wish, lasting, clause)
        case _, Booking() as booking:
            what = "maintenance" if booking.is_maintenance else f"booking {booking.id}"
            yield Cause("booking", describe(booking, now), f"is clear of {what}", lasting=False)
        case _, Rule() as rule:
            yield Cause("reservation", describe(rule, now), f"has room for it beyond what rule “{rule.name}” reserves")
        case Bar.OS | Bar.NO_RUNTIME | Bar.SCAVENGED as bar, _:
            yield _of_machine(bar, request)
        case bar, _:
            yield _plain_cause(bar, request, slot)


def _of_machine(bar: Bar, request: Request) -> Cause:
    if bar is Bar.NO_RUNTIME:
        programs = " or ".join(map(str.capitalize, request.runtimes))
        return Cause("resource", f"Does not have {programs}, to run its image.", f"has {programs} to run its image")
    if bar is Bar.SCAVENGED:
        job = "is not rerunnable" if request.nodes == 1 else "needs several nodes"
        text = f"It is scavenged, so its owner may take it back at any time, and the job {job}."
        return Cause("reservation", text, f"is the grid's own, as it must be for a job that {job}")
    if request.os:
        return Cause("resource", f"Does not run {request.os.capitalize()}.", f"runs {request.os.capitalize()}")
    text = "It runs Windows, and takes only jobs that ask for that, as --os windows does."
    return Cause("resource", text, "takes a job that does not ask for Windows (--os windows does)")


def _plain_cause(bar: Bar, request: Request, slot: Slot) -> Cause:
    match bar:
        case Bar.ADMINS_ONLY:
            return CONSOLE_ONLY
        case Bar.QUEUE:
            return Cause("node", f"It is not one of queue {request.queue}'s nodes.", f"is in queue {request.queue}")
        case Bar.SAME:
            return Cause("resource", f"Does not define {request.same}.", f"defines {request.same}")
        case Bar.OLD_AGENT | Bar.NO_STREAMS:
            why = "It runs Windows, which has no" if slot.node.system == "Windows" else "Its agent is too old for"
            what = "multi-node jobs" if bar is Bar.OLD_AGENT else "warm workers or shells"
            return Cause("node", f"{why} {what}.", f"has an agent that runs {what}")
        case Bar.NO_STAGING:
            text = "Its agent is too old for job files, packages, file transfer and checkpoints."
            return Cause("node", text, "has an agent new enough for its files")
        case Bar.DISK:
            size = format_size_mb(request.disk_mb or 0)
            is_in_use = (request.disk_mb or 0) <= slot.node.disk_free_mb + slot.node.scratch_used_mb
            text = f"Does not have {size} of scratch disk free."
            return Cause("resource", text, f"has {size} of scratch disk free", lasting=not is_in_use)
        case Bar.AVOIDED:
            text = "It could not start one of the job's tasks, so the job keeps off it for a while."
            return Cause("node", text, "has not lately failed to start it", lasting=False)
        case Bar.OWNED:
            text = f"Project {slot.owner} owns it, and a guest there must be rerunnable."
            return Cause("reservation", text, "takes a guest that is not rerunnable")
    wanted = _wanted(bar, request)
    if bar is Bar.MEMORY and not slot.number and (request.memory_mb or 0) <= slot.node.whole_memory_mb:
        text = f"Its owner's programs leave less than {wanted} of memory."
        return Cause("resource", text, f"has {wanted} to spare", lasting=False)
    if bar is Bar.GPUS and request.gpus <= len(slot.gpus) + len(slot.withheld):
        text = "Too few of its GPUs are in service: the others are sick, or in use outside the grid."
        return Cause("resource", text, f"has {wanted} in service", lasting=False)
    # One sentence names the GPUs once, in full.
    fullest = Bar.GPU_MEMORY if request.gpu_memory_mb else Bar.GPU_MODEL
    wish = wanted if bar in (Bar.CORES, Bar.MEMORY) else _wanted(fullest, request)
    return Cause("resource", f"Does not have {wanted}{' of memory' * (bar is Bar.MEMORY)}.", f"has {wish}")


def failing_clauses(expression: Expression, my: Ad, target: Ad, now: float) -> list[Expression]:
    # The whole can pass a limit that none of its clauses does.
    return [each for each in expression.split("&&") if not is_true(each.evaluate(my, target, now))] or [expression]


def _drifts(clause: Expression, shape: Shape, slot: Slot) -> bool:
    names = ads.reachable(clause.reads, shape.ad, slot.ad)
    return clause.reads_clock or bool(names & ads.MEASURED) or ads.reads_clock(names, shape.ad, slot.ad)


def _wanted(bar: Bar, request: Request) -> str:
    if bar is Bar.CORES:
        return counted(request.cpus, "core")
    if bar is Bar.MEMORY:
        return format_size_mb(request.memory_mb or 0)
    gpus = "a GPU" if request.gpus == 1 else counted(request.gpus, "GPU")
    model = f" of model “{request.gpu_model}”" if request.gpu_model and bar is not Bar.GPUS else ""
    return f"{gpus}{model}" + (f" with {format_size_mb(request.gpu_memory_mb or 0)}" if bar is Bar.GPU_MEMORY else "")


def describe(source: Rule | Booking, now: float) -> str:
    if isinstance(source, Booking):
        holder = source.user or f"project {source.project}"
        subject = "Maintenance" if source.is_maintenance else f"Booking {source.id}, for {holder},"
        if now < source.starts:
            return f"{subject} begins in {format_duration_s(source.starts - now)}."
        return f"{subject} lasts another {format_duration_s(source.ends - now)}."
    cores = counted(source.cpus_per_gpu, "core") if source.cpus_per_gpu else ""
    memory = format_size_mb(source.memory_mb_per_gpu) if source.memory_mb_per_gpu else ""
    kept = " and ".join(filter(None, (cores, memory)))
    lent = ", and lends that while it is idle" if source.lend else ""
    return f"Rule “{source.name}” reserves {kept} for each free GPU, for jobs where {quoted(source.jobs)}{lent}."


def describe_stop(stop: Stop) -> str:
    if stop.kind == "allocation":
        return f"Project {stop.subject} has no allocation left to use."
    if stop.kind == "power":
        return f"The pool is drawing {stop.in_use:,} W, and nothing starts until that is under {stop.most:,} W."
    if stop.kind == "running":
        return (
            f"Queue {stop.subject} runs at most {counted(stop.most, 'task')} for each user, and its owner is at that."
        )
    if stop.kind == "resource":
        if stop.is_lasting:
            return f"It needs {stop.wanted:,} of {stop.subject}, and the pool has {stop.most or 'none'}."
        return (
            f"It needs {stop.wanted:,} of {stop.subject}, and the pool has {stop.most:,}, with {stop.in_use:,} in use."
        )
    per, name = cast(Holder, stop.subject)
    in_words = format_size_mb if stop.measure == "memory_mb" else partial(counted, noun=_NOUNS[stop.measure])
    capped = f"{per.capitalize()} {name} is capped at {in_words(stop.most)}"
    using = "" if stop.is_lasting else f" and has {in_words(stop.in_use)} in use"
    beyond = ", so it can start only on room that nobody else wants" if stop.may_exceed else ""
    return f"{capped}{using}; this needs {in_words(stop.wanted)}{beyond}."


def crowding(shape: Shape, terms: Terms, slot: Slot, now: float) -> list[Cause]:
    """Why a slot that suits the job has no room for it now."""
    load = slot.node.load
    if slot.number in load.slots and slot.number:
        return [Cause("busy", "The slot is in use.", "a slot", lasting=False)]
    if terms.is_whole and not slot.number and load.cpus:
        rule = "the job takes nodes whole" if shape.exclusive else "the queue gives out nodes whole"
        return [Cause("busy", f"It is in use, and {rule}.", "a whole node", lasting=False)]
    free = free_of(slot, load)
    lacks_gpus = sum(each.is_usable for each in idle_gpus(terms, slot, load)) < terms.gpu_count
    lacks = {
        "a GPU" if terms.gpu_count == 1 else "GPUs": lacks_gpus,
        "scratch disk": bool(terms.disk_mb) and lacks_disk(terms, slot, load),
        "cores": free.cpus < terms.amount.cpus,
        # A job that names no memory is short of it whenever it is short of cores.
        "memory": free.memory_mb < terms.amount.memory_mb and bool(shape.memory_mb or free.cpus >= terms.amount.cpus),
    }
    busy = [
        Cause("busy", f"Other jobs hold the {what.removeprefix('a ')} that it needs.", what, lasting=False)
        for what, is_short in lacks.items()
        if is_short
    ]
    booked = [_reserved(each, now) for each in bookings_of_idle_gpus(shape, slot, now)] if lacks_gpus else []
    return [*busy, *booked] or [_reserved(each.source, now) for each in binding(shape, slot, now)]


def _reserved(source: Rule | Booking, now: float) -> Cause:
    if isinstance(source, Booking):
        return Cause("booking", describe(source, now), f"booking {source.id}", lasting=False)
    return Cause("reservation", describe(source, now), f"rule “{source.name}”", lasting=False)
