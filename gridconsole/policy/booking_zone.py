"""The viewer's time zone, which page.js leaves in a cookie. Days and typed times need it on the server."""

import contextlib
import re
from datetime import UTC, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from django.conf import settings
from django.http import HttpRequest

_COOKIE = re.compile(r"(?P<name>[\w/+-]{0,60})\|(?P<minutes_east>-?[0-9]{1,3})")


def viewer_zone(request: HttpRequest) -> tzinfo:
    """A browser may use a name that this machine's zone database lacks, so it also gives its present offset."""
    if not (cookie := _COOKIE.fullmatch(request.COOKIES.get(settings.ZONE_COOKIE_NAME, ""))):
        return UTC
    with contextlib.suppress(KeyError, ValueError, OSError):
        return ZoneInfo(cookie["name"])
    return timezone(timedelta(minutes=int(cookie["minutes_east"])))
