"""Making and cancelling bookings."""

from datetime import UTC, datetime, timedelta, tzinfo

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from gridconsole.accounts import audit
from gridconsole.accounts.models import Project, User
from gridconsole.accounts.permissions import Action, require, require_somewhere
from gridconsole.policy.booking_parts import wanted_parts
from gridconsole.policy.booking_queries import find_booking
from gridconsole.policy.booking_requests import NewBooking
from gridconsole.policy.booking_words import describe, extent_of, holder_of, period_of, state_of
from gridconsole.policy.locking import lock_pool
from gridconsole.policy.models import BookedPart, Booking
from gridconsole.pools import inbox
from gridconsole.pools.models import Intent, Pool
from gridconsole.pools.outside import Ability
from gridconsole.pools.visibility import can_see
from gridconsole.ui import live
from gridconsole.ui.inputs import MAX_DURATION_S
from gridconsole.ui.refusals import Conflict, Refusal

_STILL_NOW = timedelta(minutes=5)  # The time to fill in a form, or the error of a client's clock.
_LONGEST = timedelta(seconds=MAX_DURATION_S)
_FURTHEST_AHEAD = timedelta(days=2 * 366)


def book(actor: User, request: NewBooking) -> Booking:
    booking, order_id = _book(actor, request)
    if booking.pool.outside:
        booking.pool.outside.confirm(order_id)
    return booking


@transaction.atomic
def _book(actor: User, request: NewBooking) -> tuple[Booking, int]:
    require_somewhere(actor, Action.MANAGE_BOOKINGS)
    user, project = _holder(request)
    starts_at, ends_at = _period(request)
    pool, parts = _extent(actor, request)
    require(actor, Action.MANAGE_BOOKINGS, pool_id=pool.id)
    pool.require(Ability.BOOK)
    booking = Booking(
        pool=pool,
        whole_pool=bool(request.whole_pool),
        user=user,
        project=project,
        starts_at=starts_at,
        ends_at=ends_at,
        note=request.note,
        created_by=str(actor),
    )
    given_time = request.ends_at or request.starts_at
    if not booking.is_maintenance:  # Repairs cannot wait for a free day, so a window overrides what is booked.
        _refuse_overlap(booking, parts, given_time.tzinfo if given_time else UTC)
    booking.save()
    for part in parts:
        part.booking = booking
    BookedPart.objects.bulk_create(parts)
    booking = find_booking(actor, booking.id)
    _announce(actor, "made", booking)
    return booking, pool.outside.book(actor, booking) if pool.outside else 0


@transaction.atomic
def cancel(actor: User, booking_id: int) -> None:
    require_somewhere(actor, Action.MANAGE_BOOKINGS)
    pool = lock_pool(find_booking(actor, booking_id).pool_id)
    require(actor, Action.MANAGE_BOOKINGS, pool_id=pool.id)
    pool.require(Ability.BOOK)
    booking = find_booking(actor, booking_id)  # Someone else may have cancelled it while this waited.
    if state_of(booking) == "ended":
        raise Conflict(f"Booking {booking_id} has already ended.")
    _announce(actor, "cancelled", booking)
    if pool.outside:
        pool.outside.unbook(actor, booking)
    booking.delete()


def _extent(actor: User, request: NewBooking) -> tuple[Pool, list[BookedPart]]:
    """The pool comes back locked."""
    if request.maintenance and request.gpus:
        raise Refusal({"gpus": "maintenance takes whole nodes"})
    if not request.whole_pool:
        parts = wanted_parts(request, actor)
        return lock_pool(parts[0].node.pool_id), parts
    if not request.maintenance:
        raise Refusal({"whole_pool": "only maintenance can take a whole pool"})
    if request.nodes:
        raise Refusal({"nodes": "give either the whole pool or some nodes"})
    if not (named := Pool.objects.filter(name=request.whole_pool).first()) or not can_see(actor, named):
        raise Refusal({"whole_pool": f"there is no pool named {request.whole_pool!r}"})
    pool = lock_pool(named.id)
    nodes = pool.nodes.filter(retired_at=None) if pool.is_bridged else pool.nodes.all()
    return pool, [BookedPart(node_id=node_id) for node_id in nodes.values_list("id", flat=True)]


def _announce(actor: User, action: str, booking: Booking) -> None:
    detail = f"{extent_of(booking)}, for {holder_of(booking)}, {period_of(booking)}"
    audit.record(actor, action, "booking", booking.id, detail)
    inbox.post(booking.pool_id, Intent.Action.REREAD_POLICY)
    live.nudge_pages()


def _holder(request: NewBooking) -> tuple[User | None, Project | None]:
    if request.maintenance:
        if request.user or request.project:
            raise Refusal({"maintenance": "is for nobody, so leave out the user and the project"})
        return None, None
    if bool(request.user) == bool(request.project):
        raise Refusal({"user": "give either a user or a project"})
    if request.project:
        if project := Project.objects.filter(name__iexact=request.project).first():
            return None, project
        raise Refusal({"project": f"there is no project named {request.project!r}"})
    user = User.objects.filter(username=request.user).first()
    if user is None:
        raise Refusal({"user": f"there is no user named {request.user!r}"})
    if not user.is_active:
        raise Refusal({"user": f"the account {user} is disabled"})
    return user, None


def _period(request: NewBooking) -> tuple[datetime, datetime]:
    now = timezone.now()
    start = (request.starts_at or now).astimezone(UTC)
    if start < now - _STILL_NOW:
        raise Refusal({"starts_at": "is in the past; leave it out to start now"})
    if start > now + _FURTHEST_AHEAD:
        raise Refusal({"starts_at": "must be within two years"})
    if request.ends_at and not request.duration_s:
        end = request.ends_at.astimezone(UTC)
    elif request.duration_s and not request.ends_at:
        end = start + timedelta(seconds=request.duration_s)
    else:
        raise Refusal({"ends_at": "give either an end or a duration"})
    if end <= max(start, now):
        raise Refusal(
            {"ends_at": "must be after the start" if end <= start and request.starts_at else "is in the past"}
        )
    if end - start > _LONGEST:
        raise Refusal({"ends_at": f"must be within {_LONGEST.days} days of the start"})
    return max(start, now), end


def _refuse_overlap(booking: Booking, parts: list[BookedPart], zone: tzinfo | None) -> None:
    wanted = {(part.node_id, part.gpu_uuid) for part in parts}
    meanwhile = BookedPart.objects.filter(
        node__in={part.node_id for part in parts},
        booking__pool=booking.pool,
        booking__starts_at__lt=booking.ends_at,
        booking__ends_at__gt=booking.starts_at,
    )
    # A window is in the way only if it would leave nothing of the booking on a node.
    leaves_some = Q(booking__starts_at__gt=booking.starts_at) | Q(booking__ends_at__lt=booking.ends_at)
    meanwhile = meanwhile.exclude(leaves_some, booking__user=None, booking__project=None)
    clashes = [
        taken
        for taken in meanwhile.select_related("node").order_by("booking__starts_at", "booking")
        if not taken.gpu_uuid or wanted & {(taken.node_id, ""), (taken.node_id, taken.gpu_uuid)}
    ]
    if not clashes:
        return
    first = clashes[0].booking
    held = describe(taken for taken in clashes if taken.booking_id == first.id)
    others = len({taken.booking_id for taken in clashes}) - 1
    raise Conflict(
        f"That overlaps booking {first.id}, which holds {held} for {holder_of(first)} {period_of(first, zone)}."
        + (f" It overlaps {others} more as well." if others else "")
    )
