"""What a user does with their own notices. Nobody sees another's."""

from http import HTTPStatus

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.alerts import transport
from gridconsole.notices import letters, timing
from gridconsole.notices.models import Notice, Recipient
from gridconsole.notices.requests import ChosenNotices, SettingsChange
from gridconsole.ui.refusals import Conflict, NotFound, Refusal


def listed(user: User, *, unread: bool = False, end: str | None = None) -> QuerySet[Notice]:
    return Notice.objects.filter(Q(is_read=False) if unread else Q(), Q(end=end) if end else Q(), user=user)


def find(user: User, notice_id: int) -> Notice:
    if notice := listed(user).filter(id=notice_id).first():
        return notice
    raise NotFound(f"You have no notice {notice_id}.")


def mark_read(user: User, chosen: ChosenNotices) -> int:
    """Answers with how many had been unread."""
    if chosen.all == (chosen.ids is not None):
        raise Refusal({"ids": "give either ids or all"})
    return listed(user, unread=True).filter(Q() if chosen.all else Q(id__in=chosen.ids)).update(is_read=True)


def settings_of(user: User) -> Recipient:
    return Recipient.objects.filter(user=user).first() or Recipient(user=user)


@transaction.atomic
def change_settings(user: User, request: SettingsChange) -> Recipient:
    recipient, _ = Recipient.objects.get_or_create(user=user)
    given = request.model_dump(mode="json", exclude_unset=True)
    if given.get("address", recipient.address) != recipient.address:
        audit.record(user, "changed", "user", user.username, audit.describe({"mail address": given["address"]}))
        given |= {"error": "", "failures": 0}
    Recipient.objects.filter(user=user).update(**given)
    return settings_of(user)


def send_test(user: User) -> str:
    """What went wrong, or nothing."""
    recipient, now = settings_of(user), timezone.now()
    if not recipient.has_mail_server:
        raise Conflict("This console has no mail server. An admin can name one in GRIDCONSOLE_MAIL_URL.")
    if not recipient.address:
        raise Conflict("You have given no mail address.")
    row = Recipient.objects.filter(user=user)
    if not row.filter(Q(tested_at=None) | Q(tested_at__lte=now - timing.BETWEEN_TESTS)).update(tested_at=now):
        raise Refusal(f"A test can be sent once in {timing.BETWEEN_TESTS.seconds} s.", HTTPStatus.TOO_MANY_REQUESTS)
    error = transport.send(settings.MAIL_URL, letters.trial(user.username), to=recipient.address)
    row.update(error=error)
    return error
