"""The sidebar. Each role has a short list of its everyday pages, and finds the rest under More."""

from collections.abc import Collection, Mapping
from itertools import groupby
from typing import NamedTuple

_EVERYONE = "user operator admin"


class Item(NamedTuple):
    group: str
    label: str
    route: str
    icon: str
    everyday_for: str = ""  # Roles.
    needs: str = "SEE_QUEUE"  # The name of an `Action`.
    also: str = ""  # Routes that are shown as part of it. A view can say the same with `section`.


ITEMS = (
    Item("Now", "Overview", "overview", "gauge", _EVERYONE),
    Item("Now", "Notices", "notices", "bell", _EVERYONE),
    Item("Now", "Alerts", "alerts", "siren", "operator admin"),
    Item("Now", "Dashboard", "dashboard", "chart-area", "operator admin"),
    Item("Work", "Jobs", "jobs", "list", _EVERYONE, also="job bulk"),
    Item("Work", "Submit", "submit", "circle-plus", "user", also="submit-file"),
    Item("Work", "Workflows", "workflows", "workflow", "user"),
    Item("Work", "Templates", "templates", "file-sliders", "user"),
    Item("Work", "Packages", "packages", "package", "user"),
    Item("Work", "Storage", "storage", "hard-drive", "user"),
    Item("Fleet", "Nodes", "nodes", "server", "operator admin", also="node join join-requests label-node"),
    Item("Fleet", "Map", "map", "layout-grid", "operator"),
    Item("Fleet", "GPUs", "gpus", "gpu", "operator admin", also="gpu"),
    Item("Fleet", "Bookings", "bookings", "calendar-days", "operator", also="book"),
    Item("Fleet", "Benchmarks", "benchmarks", "timer"),
    Item("Fleet", "Scavenging", "scavenging", "moon-star"),
    Item("Fleet", "Upgrades", "upgrades", "circle-arrow-up", needs="MANAGE_NODES"),
    Item("Fleet", "Pools", "pools", "layers"),
    Item("Sharing", "Policy", "policy", "scale", "admin"),
    Item("Sharing", "Projects", "projects", "folders"),
    Item("Sharing", "Fair share", "share", "chart-pie"),
    Item("History", "Reports", "reports", "chart-column", "operator admin"),
    Item("History", "Recommendations", "recommendations", "lightbulb", "admin", needs="STUDY_HISTORY"),
    Item("History", "What if", "what-if", "flask-conical", "admin", needs="STUDY_HISTORY"),
    Item("History", "Datasets", "datasets", "database", needs="SEE_DATASETS"),
    Item("Access", "Tokens", "tokens", "key-round", "user"),
    Item("Access", "Users", "users", "users", "admin", needs="MANAGE_USERS", also="new-password-link"),
    Item("Access", "Audit trail", "audit", "scroll-text", needs="READ_AUDIT"),
)
# Pages that the jump box knows, though a button and not the menu leads to them.
_UNLISTED = (("Add nodes", "join"),)


class Menu(NamedTuple):
    everyday: list[Item]  # And last the current page, if it is not one of them.
    more: list[tuple[str, list[Item]]]  # By group.
    current: Item | None


def menu_for(role: str, may: Mapping[str, bool], here: str, without: Collection[str] = ()) -> Menu:
    """`here` is a route or a section, and `without` has the routes that mean nothing for the pool in view."""
    items = [item for item in ITEMS if may[item.needs] and item.route not in without]
    everyday = [item for item in items if role in item.everyday_for.split()]
    current = next((item for item in items if here in (item.route, *item.also.split())), None)
    if current and current not in everyday:
        everyday.append(current)
    rest = groupby((item for item in items if item not in everyday), key=lambda item: item.group)
    return Menu(everyday, [(group, list(members)) for group, members in rest], current)


def route_named(text: str) -> str | None:
    """By its label or its route, in any case."""
    names = (*((item.label, item.route) for item in ITEMS), *_UNLISTED)
    return next((route for label, route in names if text.lower() in (label.lower(), route)), None)
