"""A pool's slots and attributes, as people are shown them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from gridconsole.classad import Ad, Expression, Value, literal
from gridconsole.formats.attributes import JOB_ATTRIBUTES, NODE_ATTRIBUTES
from gridconsole.scheduler import ads
from gridconsole.scheduler.causes import describe
from gridconsole.scheduler.findings import KnownAttribute, SlotState
from gridconsole.scheduler.model import Amount, Job, Slot
from gridconsole.scheduler.policy import Booking
from gridconsole.scheduler.room import free_of
from gridconsole.scheduler.survey import Survey

_MOST_VALUES = 20
_LONGEST_VALUE = 100
_WITHOUT_EXAMPLES = frozenset({"requirements", "rank", "clusterid", "qdate", *ads.MEASURED})


def slot_states(survey: Survey) -> list[SlotState]:
    custom_names = sorted(survey.custom_names())
    return [
        SlotState(
            slot.number or 1,
            bool(slot.number),
            slot.cpus,
            slot.memory_mb,
            [gpu.uuid for gpu in slot.gpus],
            ads.as_text(slot.ad, custom_names, survey.now),
            slot.start.text,
            [describe(each.source, survey.now) for each in slot.reservations],
            *_idle_reserve(slot),
            _booked_gpus(slot),
        )
        for slot in survey.slots
    ]


def _idle_reserve(slot: Slot) -> Amount:
    load, active = slot.node.load, [each for each in slot.reservations if each.is_active]
    if slot.number:
        return Amount(slot.cpus, slot.memory_mb) if active and slot.number not in load.slots else Amount()
    free = Amount(*(max(0, each) for each in free_of(slot, load)))
    if any(each.whole_slot for each in active):
        return free
    idle = [position for position, gpu in enumerate(slot.gpus) if gpu.uuid not in load.gpus]
    kept = [Amount.largest(each.per_gpu for each in active if position in each.gpus) for position in idle]
    return Amount(*map(min, free, Amount.total(kept)))


def _booked_gpus(slot: Slot) -> list[str]:
    bookings = [each for each in slot.reservations if each.is_active and isinstance(each.source, Booking)]
    return [gpu.uuid for position, gpu in enumerate(slot.gpus) if any(position in each.gpus for each in bookings)]


def known_attributes(survey: Survey, jobs: Iterable[Job], names_given: Mapping[str, str]) -> list[KnownAttribute]:
    """`names_given` describes the custom attributes of jobs."""
    custom = dict.fromkeys(sorted(survey.custom_names()), "Set on nodes of this pool")
    of_nodes = _values(slot.ad for slot in survey.slots)
    of_jobs = _values(ads.job_ad(job, job.request) for job in jobs)
    return [
        *(KnownAttribute(name, "node", text, of_nodes[name.lower()]) for name, text in _once(NODE_ATTRIBUTES | custom)),
        *(
            KnownAttribute(name, "job", text, of_jobs[name.lower()])
            for name, text in _once({**JOB_ATTRIBUTES, **names_given})
        ),
    ]


def _once(described: Mapping[str, str]) -> Iterable[tuple[str, str]]:
    return {name.lower(): (name, text) for name, text in described.items()}.values()


def _values(every_ad: Iterable[Ad]) -> dict[str, list[str]]:
    """The commonest constants."""
    seen: dict[str, Counter[Value | Expression]] = defaultdict(Counter)
    for ad in every_ad:
        for name, value in ad.items():
            if name not in _WITHOUT_EXAMPLES and not (
                isinstance(value, Expression) and (value.reads or value.reads_clock)
            ):
                seen[name][value] += 1
    values = defaultdict(list)
    for name, counts in seen.items():
        texts = (
            each.text if isinstance(each, Expression) else literal(each) for each, _ in counts.most_common(_MOST_VALUES)
        )
        values[name] = [text for text in texts if len(text) <= _LONGEST_VALUE]
    return values
