"""Telling `jobs` which stopped nodes work can count on."""

from typing import Any

from django.dispatch import receiver
from django.utils import timezone

from gridconsole.elastic import provisioners
from gridconsole.elastic.models import Group, Member
from gridconsole.elastic.roster import Entry, roster
from gridconsole.elastic.scaler import NO_POWER, inability
from gridconsole.jobs.standby import Standby, standby_wanted

Phase = Member.Phase


@receiver(standby_wanted)
def _standby_in(pool_id: int, **_: Any) -> list[Standby]:
    groups = list(Group.objects.filter(pool=pool_id))
    entries = roster([group.id for group in groups])
    return [_of(group, [each for each in entries if each.group_id == group.id]) for group in groups]


def _of(group: Group, entries: list[Entry]) -> Standby:
    now, fit = timezone.now(), [each for each in entries if each.is_fit]
    cause = inability(group) or ("it may run no nodes" if group.most == 0 else "")
    is_willing = not (cause or group.is_backing_off(now) or group.holdback == NO_POWER)
    places = max(0, group.ceiling - sum(each.phase != Phase.OFF for each in entries)) if is_willing else 0
    return Standby(
        group.name,
        group.ceiling,
        running=frozenset(each.id for each in fit if each.phase == Phase.UP),
        starting=frozenset(each.id for each in fit if each.phase == Phase.STARTING),
        stopped=frozenset(each.id for each in fit if not each.is_on),
        next_up=frozenset([each.id for each in fit if each.may_start(now)][:places]),
        holdback=cause or group.holdback,
        needs_action=bool(cause),
        is_personal=provisioners.is_personal(group.provisioner),
    )
