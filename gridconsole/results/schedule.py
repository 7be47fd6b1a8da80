"""When stored files expire."""

from datetime import datetime, timedelta

from django.conf import settings

from gridconsole.storage.models import JobFiles

KINDS = ("output", "results", "inputs", "partial")


def days(kind: str) -> int | None:
    """None is for ever."""
    return getattr(settings, f"KEEP_{kind.upper()}_DAYS") or None


def cutoff(kind: str, now: datetime) -> datetime | None:
    return now - timedelta(days=kept) if (kept := days(kind)) else None


def expiry(kind: str, since: datetime | None) -> datetime | None:
    return since + timedelta(days=kept) if since and (kept := days(kind)) else None


def job_expiry(files: JobFiles, kind: str) -> datetime | None:
    is_spared = kind == "output" and files.predates_expiry and not settings.EXPIRE_OLDER_OUTPUT
    return None if is_spared else expiry(kind, files.job.finished_at)
