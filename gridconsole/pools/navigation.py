"""What the frame around every page needs: the pools, which one is chosen, and what this user may do."""

from functools import cached_property
from typing import Any

from django.conf import settings
from django.contrib.auth.models import AnonymousUser
from django.http import HttpRequest

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, allowed, allowed_somewhere, signed_in
from gridconsole.pools import installers
from gridconsole.pools.models import Pool
from gridconsole.pools.services import pool_for
from gridconsole.pools.visibility import hidden_names, visible_pools
from gridconsole.ui.refusals import NotFound

ALL_POOLS = "*"


class Navigation:
    """Reads nothing until it is asked."""

    def __init__(self, request: HttpRequest) -> None:
        self._request = request

    @cached_property
    def pools(self) -> list[Pool]:
        user = self._request.user
        return visible_pools(user) if isinstance(user, User) else []

    @cached_property
    def pool(self) -> Pool | None:
        """The one in the URL, else the one last chosen. None for all of them."""
        name = self._request.GET.get("pool") or self._request.session.get("pool")
        return next((pool for pool in self.pools if pool.name == name), None)

    @property
    def one_pool(self) -> Pool:
        """For pages that show just one: the chosen, else the first that the user runs, else the first of all."""
        run = (pool for pool in self.pools if pool.id in self.run_pool_ids)
        return self.pool or next(run, None) or pool_for(None, signed_in(self._request))

    @cached_property
    def run_pool_ids(self) -> set[int]:
        """Those in which the user is an operator or an admin. For lists whose rows are of several pools."""
        return {pool.id for pool in self.pools if allowed(self._request.user, Action.MANAGE_NODES, pool_id=pool.id)}

    @cached_property
    def hidden_names(self) -> set[str]:
        return hidden_names(signed_in(self._request))

    @cached_property
    def bridged(self) -> list[Pool]:
        """Of those in view."""
        return [pool for pool in ([self.pool] if self.pool else self.pools) if pool.is_bridged]

    @property
    def pool_name(self) -> str:
        return self.pool.name if self.pool else ALL_POOLS

    @cached_property
    def may(self) -> dict[str, bool]:
        """In at least one pool."""
        return {action.name: allowed_somewhere(self._request.user, action) for action in Action}

    @cached_property
    def may_in_view(self) -> dict[str, bool]:
        return may_in(self._request.user, self.pool.id) if self.pool else self.may


def may_in(user: User | AnonymousUser, pool_id: int) -> dict[str, bool]:
    """A page about one pool, or about something in one, is given this as `may`."""
    return {action.name: allowed(user, action, pool_id=pool_id) for action in Action}


def navigation_of(request: HttpRequest) -> Navigation:
    """One for each request, so that the view and the frame read the pools once between them."""
    navigation: Navigation = vars(request).setdefault("navigation", Navigation(request))
    return navigation


def choose_pool(request: HttpRequest) -> Navigation:
    """For pages that show one pool or all. It remembers a choice made in the URL."""
    navigation, asked = navigation_of(request), request.GET.get("pool")
    if asked and asked != navigation.pool_name:
        raise NotFound(f"There is no pool named {asked[:100]!r}.")
    if asked and asked != request.session.get("pool") and "HX-Request" not in request.headers:
        request.session["pool"] = asked
    return navigation


def context(request: HttpRequest) -> dict[str, Any]:
    return {
        "nav": navigation_of(request),
        "may": lambda: navigation_of(request).may_in_view,
        "public_url": settings.PUBLIC_URL,
        "grid_line": installers.grid_line,
        "windows_grid_line": installers.windows_grid_line,
    }
