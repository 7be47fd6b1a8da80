"""The count of open alerts in the frame around every page."""

from typing import Any

from django.db.models import Q
from django.http import HttpRequest

from gridconsole.alerts.models import Alert
from gridconsole.pools.navigation import Navigation, navigation_of


def context(request: HttpRequest) -> dict[str, Any]:
    """Reads nothing unless the frame is drawn."""
    return {"open_alerts": lambda: _count_open(navigation_of(request))}


def _count_open(navigation: Navigation) -> int:
    in_view = [navigation.pool] if navigation.pool else navigation.pools
    return Alert.objects.in_state(Alert.State.OPEN).filter(Q(pool__in=in_view) | Q(pool=None)).count()
