"""Giving each node its scavenging rule, and taking in what its agent has made of it. The agent does the deciding."""

from gridconsole.classad import Expression, literal
from gridconsole.control.batch import Batch
from gridconsole.control.model import LiveClaim, LiveNode
from gridconsole.formats.attributes import MEASURED_BY_AGENTS
from gridconsole.formats.text import one_line
from gridconsole.protocol import Scavenge, Scavenging
from gridconsole.scheduler import ads
from gridconsole.scheduler.policy import Policy

_TOO_OLD = "its agent is too old to watch for its owner"
_UNCONFIRMED = "its agent has yet to confirm its scavenging rule"


def review(node: LiveNode, policy: Policy, batch: Batch, now: float) -> bool:
    """Returns whether anything changed. A node takes no work under a rule until its agent has that very rule."""
    if not (policy.scavenging or node.standing or node.rule_name or node.refusal):
        return False
    if node.connection is None or node.facts is None:
        is_gone = bool(node.rule_name) and all(each.name != node.rule_name for each in policy.scavenging)
        return is_gone and _note(node, "", "", batch)
    rule = None if node.is_mirrored else _rule_for(node, policy, now)
    is_agreed = (rule and rule.digest) == (node.standing and node.standing.rule)
    if node.facts.can_scavenge and not is_agreed:
        batch.errands[node, Scavenge] = Scavenge(rule)
    if is_agreed:
        refusal = one_line(node.standing.refusal) if node.standing else ""
    else:
        refusal = _UNCONFIRMED if node.facts.can_scavenge else _TOO_OLD
    return _note(node, rule.name if rule else "", refusal, batch)


def _note(node: LiveNode, rule_name: str, refusal: str, batch: Batch) -> bool:
    if has_changed := (node.rule_name, node.refusal) != (rule_name, refusal):
        node.rule_name, node.refusal = rule_name, refusal
        batch.nodes.add(node)
    return has_changed


def _rule_for(node: LiveNode, policy: Policy, now: float) -> Scavenging | None:
    assert node.facts
    is_monitor = node.facts.monitor_only or node.facts.only_if_scavenged
    if is_monitor and not node.facts.can_scavenge:
        return None
    ad = ads.node_ad(node)
    if (rule := policy.scavenging_of(node.name, ad, now, is_monitor=is_monitor)) is None:
        return None
    own = {name.lower() for name in node.attributes}
    names = ads.reachable(ads.reads_of(rule.expressions), ad).intersection(ad) - (MEASURED_BY_AGENTS - own) - {"disk"}
    texts = ((name, value.text if isinstance(value := ad[name], Expression) else literal(value)) for name in names)
    start, suspend, resume, preempt, kill = (each.text for each in rule.expressions)
    return Scavenging(rule.name, start, suspend, resume, preempt, kill, tuple(sorted(texts)), is_monitor)


def note_suspension(claim: LiveClaim, reason: str, batch: Batch) -> None:
    running = next((each for each in claim.attempts.values() if each.started_at is not None), None)
    if running and not claim.is_member and running.suspension != (reason := one_line(reason)):
        running.suspension = reason
        batch.started[running.id] = running
        batch.jobs.add(claim.job)
