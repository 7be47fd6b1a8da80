"""The pace of mail, which all follows from one setting, and how long notices are kept."""

from datetime import timedelta

from django.conf import settings

KEPT_FOR = timedelta(days=30)
MOST_KEPT = 5000  # For each user.
BETWEEN_TESTS = timedelta(seconds=30)
_LONGEST_PAUSE = timedelta(minutes=15)


def between_mails() -> timedelta:
    return timedelta(seconds=settings.MAIL_EVERY_S)


def quiet_before_mailing() -> timedelta:
    """Jobs that were submitted together tend to end together."""
    return between_mails() / 30


def longest_before_mailing() -> timedelta:
    return between_mails() / 5


def before_retrying(earlier_failures: int) -> timedelta:
    return min(between_mails() / 10 * (1 << min(earlier_failures, 20)), _LONGEST_PAUSE)
