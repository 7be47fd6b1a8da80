"""What the frame around every page needs: the pools, which one is chosen, and what this user may do."""

from functools import cached_property
from typing import Any

from django.conf import settings
from django.http import HttpRequest

from gridconsole.accounts.permissions import Action, allowed
from gridconsole.pools import installers
from gridconsole.pools.models import Pool
from gridconsole.ui.refusals import NotFound

ALL_POOLS = "*"


class Navigation:
    """Reads nothing until it is asked."""

    def __init__(self, request: HttpRequest) -> None:
        self._request = request

    @cached_property
    def pools(self) -> list[Pool]:
        return list(Pool.objects.all())

    @cached_property
    def pool(self) -> Pool | None:
        """The one in the URL, else the one last chosen. None for all of them."""
        name = self._request.GET.get("pool") or self._request.session.get("pool")
        return next((pool for pool in self.pools if pool.name == name), None)

    @cached_property
    def bridged(self) -> list[Pool]:
        """Of those in view."""
        return [pool for pool in ([self.pool] if self.pool else self.pools) if pool.is_bridged]

    @property
    def pool_name(self) -> str:
        return self.pool.name if self.pool else ALL_POOLS

    @cached_property
    def may(self) -> dict[str, bool]:
        return {action.name: allowed(self._request.user, action) for action in Action}


def choose_pool(request: HttpRequest) -> Navigation:
    """For pages that show one pool or all. It remembers a choice made in the URL."""
    navigation, asked = Navigation(request), request.GET.get("pool")
    if asked and asked != navigation.pool_name:
        raise NotFound(f"There is no pool named {asked[:100]!r}.")
    if asked and asked != request.session.get("pool") and "HX-Request" not in request.headers:
        request.session["pool"] = asked
    return navigation


def context(request: HttpRequest) -> dict[str, Any]:
    return {
        "nav": Navigation(request),
        "public_url": settings.PUBLIC_URL,
        "grid_line": installers.grid_line,
        "windows_grid_line": installers.windows_grid_line,
    }
