"""START and reservation rules, as clauses that are added to each machine's own START."""

import re
from collections import defaultdict
from collections.abc import Iterator

from gridconsole import batches, classad
from gridconsole import bridge_protocol as wire
from gridconsole.bridges.models import Bridge, NodeDetail
from gridconsole.bridges.policies.renaming import for_start
from gridconsole.bridges.policies.review import Difference, Review, native_only
from gridconsole.classad.unparser import unparse_tree
from gridconsole.formats.scavenging import TITLES, Expressions
from gridconsole.policy.document import PolicyDocument, Queue, Reservation
from gridconsole.pools.selection import in_brief
from gridconsole.scheduler.findings import Lint

# Always true. What follows it in a START is ours.
_MARK = '"gridconsole" =!= "policy"'
_AS_BEFORE = "GridconsoleAsBefore"
_NODES_PER_ORDER = 200
_INSTEAD = {
    "rank": "A machine's RANK there evicts running jobs, which ours never does.",
    "queues": "It has none.",
    "caps": "Use group quotas, or condor_userprio -setceiling.",
    "resources": "Use concurrency limits.",
    "shares": "Use group quotas, or priority factors.",
    "order": "",
    "patience_s": "",
    "half_life_s": "Set PRIORITY_HALFLIFE.",
    "overflow_pool": "Use flocking.",
}
_ADVICE = (
    "What is applied is lost when a startd restarts. To make it last, or where the pool does not let START be set, put "
    "this file in each machine's config.d, after any that sets START, and run condor_reconfig."
)


def queues_in(bridge: Bridge) -> list[Queue]:
    return []


def unsupported(bridge: Bridge, document: PolicyDocument) -> Iterator[Lint]:
    yield from native_only(document, "HTCondor", _INSTEAD)
    for index, rule in enumerate(document.reservations):
        if rule.lend:
            yield Lint(
                f"reservations.{index}.lend", f"HTCondor cannot lend a reserve, so rule “{rule.name}” is left out."
            )
    for index, group in enumerate(document.groups):
        parts = {
            "slots": "fixed slots. Define SLOT_TYPE_1 and the rest on its machines, and restart them",
            "rank": "a RANK, which there evicts running jobs",
            "owner": "an owner. Set RANK on its machines, to prefer the owner's jobs",
        }
        for field in (field for field in parts if getattr(group, field)):
            yield Lint(f"groups.{index}.{field}", f"For group “{group.name}”, HTCondor is not given {parts[field]}.")
    for field, clause in _clauses(document):
        if problem := _unwritable(clause):
            yield Lint(field, f"{problem}, so this is left out.")


def _unwritable(clause: str) -> str:
    try:
        classad.in_old_syntax(clause)
    except ValueError as error:
        return str(error)
    return ""


def _one_line(text: str) -> str:
    """Without comments, which would swallow what follows them."""
    return unparse_tree(classad.parse(text).tree)


def _reserving(rule: Reservation) -> str:
    """A job may use the reserve of the GPUs that it takes, plus what is unreserved. `Cpus` is what is free."""
    nodes, jobs = for_start(_one_line(rule.nodes), "slot"), for_start(_one_line(rule.jobs), "job")
    taken = f"ifThenElse(({jobs}) =?= true, TARGET.RequestGPUs ?: 0, 0)"
    fits = [
        f"TARGET.Request{what} <= {each} * {taken} + max({{0, MY.{what} - {each} * (MY.GPUs ?: 0)}})"
        for what, each in (("Cpus", rule.cpus_per_gpu), ("Memory", rule.memory_mb_per_gpu))
        if each
    ]
    # A dynamic slot is asked again once it has been carved out, when the question is settled. But one with GPUs
    # must not pass on to a job that wants none.
    carved = "MY.DynamicSlot =?= true && ((MY.GPUs ?: 0) == 0 || (TARGET.RequestGPUs ?: 0) > 0)"
    exempt = f'{wire.RESERVATION_MARK} =?= "" || {carved} || ({nodes}) =!= true'
    return f"{exempt} || ({' && '.join(fits)})" if fits else ""


def _by_rule(document: PolicyDocument, field: str, otherwise: str) -> str:
    """That expression of the first scavenging rule that selects the machine. With no field, whether any does."""
    for rule in reversed(document.scavenging):
        selects = f"({for_start(_one_line(rule.nodes), 'node')}) =?= true"
        if rule.servers:
            selects += f" && member(MY.Machine, {classad.literal(tuple(rule.servers))})"
        own = for_start(_one_line(getattr(rule.expressions, field)), "slot") if field else "true"
        otherwise = f"ifThenElse({selects}, {own}, {otherwise})"
    return otherwise


def _owner_settings(document: PolicyDocument) -> Iterator[str]:
    """The lines that make a machine give way to its owner. Any other machine keeps the settings that it had."""
    titles = {"": "WANT_SUSPEND", **dict(zip(Expressions._fields[1:], TITLES[1:], strict=True))}
    for field, title in titles.items() if document.scavenging else ():
        if not _unwritable(text := _by_rule(document, field, _AS_BEFORE)):
            yield f"{title} = {classad.in_old_syntax(text).replace(_AS_BEFORE, f'$({title})')}"


def _clauses(document: PolicyDocument) -> Iterator[tuple[str, str]]:
    """Each with its place in the policy."""
    start = for_start(_one_line(document.start), "slot")
    for group in reversed([each for each in document.groups if each.start]):
        nodes, own = for_start(_one_line(group.nodes), "node"), for_start(_one_line(group.start), "slot")
        start = f"ifThenElse(({nodes}) =?= true, {own}, {start})"
    if document.scavenging:
        scavenged = _by_rule(document, "start", "true")
        start = scavenged if start == "true" else f"({start}) && {scavenged}"
    if not _unwritable(start) and not classad.parse(start).reads.isdisjoint({"keyboardidle", "consoleidle"}):
        # A dynamic slot is asked again as it is carved out, before HTCondor has measured these for it.
        start = f"MY.DynamicSlot =?= true && MY.KeyboardIdle =?= -1 || ({start})"
    if start != "true":
        yield "start", start
    for index, rule in enumerate(document.reservations):
        if not rule.lend and (clause := _reserving(rule)):
            yield f"reservations.{index}.jobs", clause


def _conjuncts(text: str) -> list[str]:
    """As HTCondor would write each back, less the brackets that it may add or drop."""
    try:
        return [re.sub("[() ]", "", unparse_tree(each.tree)).lower() for each in classad.parse(text).split("&&")]
    except classad.ExpressionError:
        return []


def _ours_in(start: str) -> str:
    try:
        clauses = classad.parse(start).split("&&")
    except classad.ExpressionError:
        return ""
    marks = [at for at, each in enumerate(clauses) if _conjuncts(each.text) == _conjuncts(_MARK)]
    return " && ".join(f"({each.text})" for each in clauses[marks[0] + 1 :]) if marks else ""


def _is_in(wanted: list[str], ours: str) -> bool:
    """It may be there twice, from the file and as applied."""
    return {*_conjuncts(ours)} - {*_conjuncts(_MARK)} == {*wanted}


def review(bridge: Bridge, document: PolicyDocument) -> Review:
    clauses = " && ".join(f"({clause})" for _, clause in _clauses(document) if not _unwritable(clause))
    whole = clauses and f"({_MARK}) && {clauses}"
    lines = [f"# The policy of pool {bridge.pool}, from gridconsole. Each machine's own START still holds."]
    found = Review("90-gridconsole.conf", "", _ADVICE)
    if problem := whole and _unwritable(whole):
        found.remarks.append(f"The policy is too large to be one START ({problem}).")
        return found
    lines += [f"START = ($(START)) && {classad.in_old_syntax(whole)}"] if whole else ["# It adds nothing to that."]
    found.configuration = "\n".join([*lines, *_owner_settings(document), ""])
    if document.scavenging:
        found.remarks.append("Applying sets only when a scavenged machine starts jobs. To suspend them takes the file.")
    by_start, wanted = defaultdict(list), _conjuncts(clauses)
    heard = NodeDetail.objects.filter(node__pool=bridge.pool, node__online=True, unlisted_since=None)
    heard = heard.order_by("node__outside_name")
    for name, start in heard.filter(node__draining=False).values_list("node__outside_name", "start"):
        by_start[start].append(name)
    hidden = list(heard.filter(node__draining=True).values_list("node__outside_name", flat=True))
    if hidden:
        found.remarks.append(
            f"A machine hides its START while it drains, so these are not compared: {in_brief(hidden)}."
        )
    by_ours = defaultdict[str, list[str]](list)
    for start, names in by_start.items():
        by_ours[_ours_in(start)] += names
    for ours, names in by_ours.items():
        if not _is_in(wanted, ours):
            found.differences.append(
                Difference(in_brief(names), "Added to START", ours or "nothing", clauses or "nothing")
            )
            for some in batches.of(names, _NODES_PER_ORDER):
                found.changes.append((f"Set START on {in_brief(some)}", wire.SetStart(0, some, whole)))
    return found
