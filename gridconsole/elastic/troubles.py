"""What is wrong with elastic groups and needs a person. Each goes away by itself once its cause has."""

from typing import Literal, NamedTuple

from django.db.models import Q
from django.utils import timezone

from gridconsole.elastic import provisioners
from gridconsole.elastic.models import Group, Member
from gridconsole.pools.models import Pool
from gridconsole.pools.selection import in_brief


class Trouble(NamedTuple):
    pool: Pool
    group: str
    kind: Literal["provisioner", "start", "stop"]  # With the pool and the group, it identifies the trouble.
    text: str  # Sentences, with nothing of a command or its output.


def troubles(pool: Pool | None = None) -> list[Trouble]:
    groups = Group.objects.filter(Q(pool=pool) if pool else Q()).select_related("pool").in_bulk()
    if not groups:
        return []
    is_recent = Q(start_again_at__gt=timezone.now()) | Q(group__failed_rounds__gt=0)
    members = Member.objects.filter(group__in=list(groups)).order_by("since")
    starts = list(members.filter(is_recent, start_failures__gt=0).values_list("group", "node__name", "start_trouble"))
    stops = list(members.filter(stop_failures__gt=0).values_list("group", "node__name", "stop_trouble"))
    found = []
    for group in groups.values():
        if provisioners.named(group.provisioner) is None:
            text = (
                f"Elastic group {group} can neither start nor stop nodes: provisioner {group.provisioner} is missing "
                "from the configuration file, or has a mistake in it."
            )
            found.append(Trouble(group.pool, group.name, "provisioner", text))
        if failed := {name: why for group_id, name, why in starts if group_id == group.id}:
            text = f"Elastic group {group} could not bring up {in_brief(failed)}. {[*failed.values()][-1]}"
            found.append(Trouble(group.pool, group.name, "start", text))
        if failed := {name: why for group_id, name, why in stops if group_id == group.id}:
            text = (
                f"Elastic group {group} could not stop {in_brief(failed)}, and keeps trying. {[*failed.values()][-1]}"
            )
            found.append(Trouble(group.pool, group.name, "stop", text))
    return found
