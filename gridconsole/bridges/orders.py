"""Orders for a bridge: a committed row, then a wake-up that may be lost."""

import contextlib
import time
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import msgspec
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone
from redis import RedisError

from gridconsole import bridge_protocol as wire
from gridconsole import bus
from gridconsole.accounts import audit
from gridconsole.bridges import job_mirror, submissions
from gridconsole.bridges.models import ACTOR, Bridge, Order
from gridconsole.jobs.models import Job
from gridconsole.policy.models import Booking
from gridconsole.pools.models import Pool
from gridconsole.ui import live

State = Order.State
CONFIRM_WITHIN_S = 3.0
LOOKED_FOR = timedelta(minutes=10)  # A submission that went unanswered, in whole listings and in history.
_EXPIRES_AFTER = timedelta(hours=1)
_AT_ONCE = 500
_SUBMISSIONS_AT_ONCE = 10


def channel(pool_id: int) -> str:
    return bus.key("orders", pool_id)


def order_for(pool: Pool, actor: object, summary: str, content: wire.Order, **links: Any) -> Order:
    return Order(pool=pool, actor=str(actor), summary=summary[:300], details=msgspec.to_builtins(content), **links)


def post(pool: Pool, new: Sequence[Order]) -> int:
    """Returns the last one's id."""

    def wake() -> None:
        with contextlib.suppress(RedisError):
            bus.client().rpush(channel(pool.id), b"")
            bus.client().ltrim(channel(pool.id), 0, 0)

    transaction.on_commit(wake)
    return Order.objects.bulk_create(new)[-1].id if new else 0


def wait_for(order_id: int) -> Order | None:
    """None if the bridge has not answered in a moment."""
    give_up_at = time.monotonic() + CONFIRM_WITHIN_S
    answered = Order.objects.filter(id=order_id).exclude(state__in=(State.WAITING, State.SENT))
    while not (order := answered.first()) and time.monotonic() < give_up_at:
        time.sleep(0.03)
    return order


def open_orders(pool_id: int) -> QuerySet[Order]:
    return Order.objects.filter(pool=pool_id, ended_at=None, state__in=(State.WAITING, State.SENT))


def lock(bridge: Bridge) -> None:
    """Until the transaction ends, nothing else writes this pool's jobs."""
    fresh = Bridge.objects.select_for_update().only("next_id", "ids_stop").get(pk=bridge.pk)
    bridge.next_id, bridge.ids_stop = fresh.next_id, fresh.ids_stop


def deliver(bridge: Bridge) -> list[wire.AnyOrder]:
    """Those that can be carried out now, oldest first."""
    if not open_orders(bridge.pool_id).exists():
        return []
    now, ready = timezone.now(), list[wire.AnyOrder]()
    with transaction.atomic():
        lock(bridge)
        bridge.refresh_from_db(fields=["control"])
        for order in open_orders(bridge.pool_id).select_related("job").order_by("id")[:_AT_ONCE]:
            if outcome := _foregone(bridge, order, now):
                _end(bridge, order, outcome, now)
            elif content := _content(order):
                ready.append(content)
                if isinstance(content, wire.Submit) and len(ready) >= _SUBMISSIONS_AT_ONCE:
                    break
        Order.objects.filter(id__in=[each.id for each in ready]).update(state=State.SENT, sent_to=bridge.incarnation)
    return ready


def _foregone(bridge: Bridge, order: Order, now: datetime) -> wire.Outcome | None:
    if order.state == State.SENT:
        is_lapsed = not (bridge.control and bridge.allows_control) or now - order.created_at > _EXPIRES_AFTER
        if is_lapsed or (order.tag and order.sent_to != bridge.incarnation):
            return wire.Outcome(order.id, "uncertain", "The bridge that was given it never said how it went.")
        return None
    if not bridge.control:
        return wire.Outcome(order.id, "refused", "Control was switched off before the bridge was given it.")
    if now - order.created_at > _EXPIRES_AFTER:
        return wire.Outcome(order.id, "refused", "It could not be handed to the bridge within an hour.")
    job = order.job
    if job and not order.tag and not job.outside_id and job.finished_at:
        return wire.Outcome(order.id, "done", "The job never reached the scheduler.")
    if (
        job
        and order.tag
        and job.dependencies.filter(upstream__outside_id="", upstream__finished_at__isnull=False).exists()
    ):
        return wire.Outcome(order.id, "refused", "A job that it waits for never reached the scheduler.")
    return None


def _content(order: Order) -> wire.AnyOrder | None:
    """None while it needs an id that the scheduler has yet to give."""
    if (job := order.job) is None:
        return msgspec.convert({**order.details, "id": order.id}, wire.Change)
    if order.tag:
        submission = submissions.describe(job, order.details)
        return wire.Submit(order.id, job.account, order.tag, submission) if submission else None
    named = {"id": order.id, "source": job.outside_source, "key": job.outside_id}
    return msgspec.convert(order.details | named, wire.Act) if job.outside_id else None


def settle(bridge: Bridge, outcomes: Sequence[wire.Outcome]) -> None:
    if not outcomes:
        return
    with transaction.atomic():
        lock(bridge)
        waiting = open_orders(bridge.pool_id).in_bulk([each.order for each in outcomes])
        for outcome in outcomes:
            if order := waiting.pop(outcome.order, None):
                _end(bridge, order, outcome, timezone.now())
        live.nudge_pages()


def _end(bridge: Bridge, order: Order, outcome: wire.Outcome, now: datetime) -> None:
    job, name = Job.objects.filter(id=order.job_id or 0), bridge.pool.get_kind_display()
    if order.tag and order.job_id and outcome.state == "done" and outcome.key:
        job_mirror.bind(order.id, order.job_id, outcome.source, outcome.key, now)
        return
    state = "uncertain" if order.tag and outcome.state == "done" else outcome.state
    # A submission that may have succeeded stays open while its tag is looked for. It is never sent again.
    is_open = bool(order.tag) and state == "uncertain"
    again = {"created_at": now} if is_open else {"ended_at": now}
    Order.objects.filter(id=order.id).update(state=state, answer=outcome.text, **again)
    if order.tag and state == "refused":
        job_mirror.end_jobs(bridge, job, "failed", f"It was not submitted to {name}. {outcome.text}", now)
    elif order.job_id and not order.tag:
        job.filter(~Exists(open_orders(bridge.pool_id).filter(job=OuterRef("id"), tag=""))).update(outside_action="")
        if state != "done":
            audit.record(
                ACTOR,
                "refused" if state == "refused" else "unanswered",
                "job",
                order.job_id,
                f"{order.summary}. {outcome.text}",
            )
    elif order.booking_id and state == "refused" and Booking.objects.filter(id=order.booking_id).delete()[0]:
        audit.record(ACTOR, "called off", "booking", order.booking_id, outcome.text)
    if order.job_id:
        live.nudge_pages([order.job_id])


def give_up_on_lost_submissions(bridge: Bridge, now: datetime) -> None:
    """If one turns up after all, its tag still joins it to its job."""
    lost = Order.objects.filter(pool=bridge.pool, ended_at=None, state=State.UNCERTAIN, created_at__lt=now - LOOKED_FOR)
    if not lost.exists():
        return
    # Any queue may be the one that took it. One that has been silent for a day has had its chance.
    queues = bridge.pool.bridge_sources.exclude(name=wire.NODES).filter(as_of__gt=now - timedelta(days=1))
    if queues.filter(~Q(problem="") | Q(history_problem__startswith="History cannot")).exists():
        return
    for order in lost:
        name = bridge.pool.get_kind_display()
        reason = f"{name} never answered its submission, and has shown no trace of it since. It was not sent again."
        job = Job.objects.filter(id=order.job_id or 0)
        state: wire.TaskState = "cancelled" if job.filter(outside_action="cancel").exists() else "failed"
        job_mirror.end_jobs(bridge, job, state, reason, now)
        Order.objects.filter(id=order.id).update(ended_at=now)


def call_off_submissions(bridge: Bridge, job_ids: Sequence[int]) -> set[int]:
    """Cancels those of the jobs that the bridge has not been given, and returns their ids."""
    lock(bridge)
    unsent = open_orders(bridge.pool_id).filter(state=State.WAITING, job__in=job_ids, tag__gt="")
    ids, now = {each for each in unsent.values_list("job_id", flat=True) if each}, timezone.now()
    if ids:
        unsent.update(state=State.REFUSED, answer="It was cancelled first.", ended_at=now)
        job_mirror.end_jobs(bridge, Job.objects.filter(id__in=ids), "cancelled", "Cancelled.", now)
    return ids
