"""What a node should hold ahead of need."""

from collections.abc import Collection

from django.db.models import Q
from django.db.models.functions import Lower

from gridconsole import protocol
from gridconsole.packages.models import Circle, Offer, Package
from gridconsole.packages.uses import has_run_on
from gridconsole.pools.models import Node

MAX_HELD = 1000


def offer(node: Node, held: Collection[str]) -> list[protocol.Package]:
    """An agent's word that it holds a restricted package is not enough: it must have been given that one before."""
    if not (held or Package.objects.filter(on_every_node=True).exists()):  # Every node asks as it connects.
        return []
    if node.only_for:  # Its user holds its credential, and the last one may have been someone else.
        return []
    wanted = Q(lower_name__in=[name.lower() for name in held]) | Q(on_every_node=True)
    packages = Package.objects.alias(lower_name=Lower("name")).filter(wanted).select_related("newest__package")
    known = set(Offer.objects.filter(node=node).values_list("package_id", flat=True))
    versions = [
        each.newest
        for each in packages
        if each.newest
        and (each.id in known or each.on_every_node or each.used_by == Circle.EVERYONE or has_run_on(each, node))
    ]
    new = [Offer(package_id=each.package_id, node=node) for each in versions if each.package_id not in known]
    Offer.objects.bulk_create(new, ignore_conflicts=True)
    return [each.for_nodes for each in versions]


def is_offered(node: Node, digest: str) -> bool:
    return not node.only_for and Offer.objects.filter(node=node, package__newest__digest=digest).exists()
