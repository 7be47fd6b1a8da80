"""The count of unread notices in the frame around every page."""

from typing import Any

from django.http import HttpRequest

from gridconsole.accounts.permissions import signed_in
from gridconsole.notices import services


def context(request: HttpRequest) -> dict[str, Any]:
    """Reads nothing unless the frame is drawn."""
    return {"unread_notices": lambda: services.listed(signed_in(request), unread=True).count()}
