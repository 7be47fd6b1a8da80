"""The users, projects and pools that a policy names. They are rows outside it, so they may not exist."""

from collections.abc import Iterator

from django.db.models.functions import Lower

from gridconsole.accounts.models import Project, User
from gridconsole.policy.document import PolicyDocument
from gridconsole.pools.models import Pool
from gridconsole.pools.visibility import visible_pools
from gridconsole.scheduler.findings import Lint
from gridconsole.scheduler.survey import listed

_MOST_COMPLETIONS = 2000


def completions(pool: Pool, viewer: User | None = None) -> dict[str, list[str]]:
    return {
        "user": list(User.objects.filter(is_active=True).values_list("username", flat=True)[:_MOST_COMPLETIONS]),
        "project": list(Project.objects.values_list("name", flat=True)[:_MOST_COMPLETIONS]),
        "pool": [each.name for each in visible_pools(viewer) if each != pool][:_MOST_COMPLETIONS],
    }


def warnings(pool: Pool, document: PolicyDocument) -> Iterator[Lint]:
    if named := [each for each in _people(document) if any(each[2])]:
        known = {
            "user": set(User.objects.values_list(Lower("username"), flat=True)),
            "project": set(Project.objects.values_list(Lower("name"), flat=True)),
        }
        for path, kind, names in named:
            if missing := [f"“{name}”" for name in names if name.lower() not in known[kind]]:
                subject = f"is no {kind}" if len(missing) == 1 else f"are no {kind}s"
                yield Lint(path, f"There {subject} named {listed(missing)}.")
    if any(rule.servers for rule in document.scavenging):
        nodes = set(pool.nodes.values_list(Lower("name"), flat=True))
        for index, rule in enumerate(document.scavenging):
            if missing := [name for name in rule.servers if name.lower() not in nodes]:
                yield Lint(f"scavenging.{index}.servers", f"This pool has no node named {listed(missing)}.")
    if (overflow := document.overflow_pool) == pool.name:
        yield Lint("overflow_pool", "A pool cannot overflow into itself, so no job will move.")
    elif overflow and not Pool.objects.filter(name=overflow).exists():
        yield Lint("overflow_pool", f"There is no pool named “{overflow}”, so no job will move.")
    elif overflow and Pool.bridged().filter(name=overflow).exists():
        advice = f"To send work there, add an elastic group with the provisioner pool.{overflow}."
        yield Lint("overflow_pool", f"Pool {overflow} is bridged, so no job will move. {advice}")


def _people(document: PolicyDocument) -> Iterator[tuple[str, str, list[str]]]:
    """Each field that names some, whether they are users or projects, and their names."""
    for index, queue in enumerate(document.queues):
        yield f"queues.{index}.users", "user", queue.users
        yield f"queues.{index}.projects", "project", queue.projects
    for index, cap in enumerate(document.caps):
        yield f"caps.{index}.name", cap.per, [cap.name]
    for index, share in enumerate(document.shares):
        yield f"shares.{index}.name", "project", [share.name]
    for index, group in enumerate(document.groups):
        yield f"groups.{index}.owner", "project", [group.owner]
