"""Comparing a bridged pool's policy with what its scheduler has, applying it, and noticing drift."""

from django.db import transaction

from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, require
from gridconsole.bridges import orders
from gridconsole.bridges.models import ACTOR, Bridge, Order
from gridconsole.bridges.policies import POLICIES
from gridconsole.bridges.policies.review import Review
from gridconsole.bridges.requests import Applying
from gridconsole.formats.text import counted
from gridconsole.policy import services as policies
from gridconsole.policy.history import Version, version_in_force
from gridconsole.policy.requests import Saving
from gridconsole.pools.outside import Ability
from gridconsole.ui.refusals import Conflict


def review(bridge: Bridge, version: Version) -> Review:
    return POLICIES[bridge.pool.kind].review(bridge, version.document)


def follow(bridge: Bridge) -> None:
    """After each whole poll of the machines. Until someone saves a policy here, it follows the scheduler's queues."""
    bridge = Bridge.objects.select_related("pool").get(pk=bridge.pk)
    version = version_in_force(bridge.pool)
    if version.number == 0 or version.author == ACTOR:
        try:
            version = _adopt(ACTOR, bridge, version)
        except Conflict:
            return
    count = len(review(bridge, version).differences)
    matched = bridge.matched_version if count else version.number
    is_settled = not orders.open_orders(bridge.pool_id).filter(job=None).exists()
    found = {"difference_count": count, "matched_version": matched}
    found["has_drifted"] = bool(count) and matched == version.number and (is_settled or bridge.has_drifted)
    if any(getattr(bridge, name) != value for name, value in found.items()):
        Bridge.objects.filter(pk=bridge.pk).update(**found)


def _adopt(actor: User | str, bridge: Bridge, version: Version) -> Version:
    queues = POLICIES[bridge.pool.kind].queues_in(bridge)
    if queues == version.document.queues:
        return version
    note = f"Read from {bridge.pool.get_kind_display()}"
    document = version.document.model_copy(update={"queues": queues})
    return policies.replace(actor, bridge.pool, document, Saving(version=version.number, note=note))


def adopt(actor: User, bridge: Bridge) -> Version:
    """Saves a version whose queues are those that the scheduler has now."""
    require(actor, Action.MANAGE_POLICY, pool_id=bridge.pool_id)
    if not POLICIES[bridge.pool.kind].queues_in(bridge):
        raise Conflict(f"{bridge.pool.get_kind_display()} has no queues to read.")
    return _adopt(actor, bridge, version_in_force(bridge.pool))


def apply_and_confirm(actor: User, bridge: Bridge, request: Applying) -> None:
    """It waits a moment for the scheduler's answers."""
    require(actor, Action.MANAGE_POLICY, pool_id=bridge.pool_id)
    pool, version = bridge.pool, version_in_force(bridge.pool)
    pool.require(Ability.CONFIGURE)
    found = review(bridge, version)
    if request.digest != found.digest:
        raise Conflict({"digest": "the differences are no longer those that you were shown. Look at them again"})
    with transaction.atomic():
        if found.changes:
            detail = f"version {version.number}: {counted(len(found.differences), 'difference')}"
            audit.record(actor, "applied", "policy", pool, detail)
        new = [orders.order_for(pool, actor, summary, change) for summary, change in found.changes]
        last = orders.post(pool, new)
    if last:
        orders.wait_for(last)
    if refused := Order.objects.filter(id__in=[each.id for each in new], state=Order.State.REFUSED).last():
        raise Conflict(refused.refusal)
