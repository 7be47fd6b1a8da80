"""Every page and route of rules.txt again, with roles that are limited to pools, and with pools that are hidden."""

import re

from django.db.models import F, Value
from django.db.models.functions import Concat

from gridconsole.accounts.models import User
from gridconsole.alerts.models import Alert
from gridconsole.jobs.models import Job
from gridconsole.ledger import sources
from gridconsole.policy.models import Booking
from gridconsole.pools.models import Node, Pool
from gridconsole.workflows.models import Workflow
from tests.access.rules import ANY_POOL, HTTP_RULES, WHOLE_CONSOLE
from tests.access.test_rules import fault_in, visit
from tests.access.world import SECRET
from tests.bridges.scripted import ok

MARK = "hush-"  # In front of the name of everything that is hidden.
A_NAME = re.compile(r"""(?<![\w-])(default|cluster|empty|n1|n2|old|(?<=")server(?!":))(?![\w-])""")
AN_ID = re.compile(r"\$(queued|ended|held|running|workers|flow|booking|rollout|join_token|join_request|pool_\w+)\b")
A_TRACE = re.compile(rf"{MARK}\w+|GPU-(?:n1|n2|old)")
# A search that finds nothing, or a step on the way to a page that refuses, answers as for any unknown name.
A_SEARCH = re.compile(r"[?&](q=|node=.*n1)|^/node-actions$|^/map/selection|^/node-actions/drain\?|^/storage/delete$")


def limit(person, pools):
    User.objects.filter(id=person.user.id).update(is_limited=True)
    person.user.role_pools.set(pools)


def add_pool_elsewhere(world):
    ok(world.admin.rest("POST", "/pools", {"name": "elsewhere"}))
    ok(world.admin.rest("PATCH", "/pools/elsewhere/policy", {"order": "easy"}))
    return sources.of_pool(Pool.objects.get(name="elsewhere")).pool  # Or the first look at its history would add a row.


def fault_in_refusing(seen):
    """A form that does not offer a choice, and a field that names what does not exist, refuse with a 422."""
    if not (seen.is_refused or seen.status == 422):
        return "is not refused"
    return "changes something" if seen.has_changed_something else None


def fault_of_outsider(seen, rule, visitor):
    """For one who may have a role, but not in the pool that the rule is about."""
    if "other" in rule.let_in:
        return fault_in(seen, rule, "other")
    if SECRET.encode() in seen.content:
        return "is shown what is private"
    if rule.reach == ANY_POOL and visitor in rule.let_in:
        return "changes something" if seen.has_changed_something else fault_in(seen, rule, visitor)
    return fault_in_refusing(seen)


def walk(world, visitor, judge, rules=HTTP_RULES):
    visits = ((rule, visit(world, visitor, rule)) for rule in rules)
    return [
        f"{rule.method} {rule.address} {rule.body}: {visitor} {fault} ({seen})"
        for rule, seen in visits
        if (fault := judge(seen, rule, visitor))
    ]


def test_an_admin_of_another_pool_gets_no_more_than_a_user(world):
    limit(world.admin, [add_pool_elsewhere(world)])
    faults = walk(world, "admin", fault_of_outsider)
    assert not faults, "\n".join(faults)


def test_a_role_in_the_pool_gets_what_is_the_pools_and_nothing_of_the_whole_console(world):
    def judge(seen, rule, visitor):
        is_out_of_reach = rule.reach == WHOLE_CONSOLE and "other" not in rule.let_in
        return fault_in_refusing(seen) if is_out_of_reach else fault_in(seen, rule, visitor)

    Pool.objects.update(is_restricted=True)  # Their roles alone must let them see it.
    for person in (world.operator, world.admin):
        limit(person, Pool.objects.all())
    beyond_a_user = [rule for rule in HTTP_RULES if "other" not in rule.let_in]
    faults = walk(world, "operator", judge, beyond_a_user) + walk(world, "admin", judge)
    assert not faults, "\n".join(faults)


def hide_every_pool():
    marked = Concat(Value(MARK), F("name"))
    Pool.objects.update(is_restricted=True, name=marked)
    Node.objects.update(name=marked)
    Job.objects.update(name=f"{MARK}job")
    Workflow.objects.update(name=f"{MARK}workflow")
    Booking.objects.update(note=f"{MARK}booking")
    Alert.objects.exclude(pool=None).update(text=f"{MARK}alert")


def with_hidden_names(rule):
    return rule._replace(**{part: A_NAME.sub(rf"{MARK}\1", getattr(rule, part)) for part in ("address", "body")})


def names_what_is_hidden(rule):
    return MARK in (asked := rule.address + rule.body) or AN_ID.search(asked)


def fault_of_stranger(seen, rule, visitor):
    asked, said = rule.address + rule.body, seen.content.decode("latin-1") + seen.location
    if traces := set(A_TRACE.findall(said)) - set(A_TRACE.findall(asked)):
        return f"is shown {sorted(traces)}"
    if not names_what_is_hidden(rule):
        return fault_of_outsider(seen, rule, visitor)
    if rule.reach == ANY_POOL or A_SEARCH.search(rule.address):
        return "changes something" if seen.has_changed_something else "fails" if seen.status >= 500 else None
    if "other" in rule.let_in and seen.status == 403:
        return "is told that it exists"
    return fault_in_refusing(seen)


def test_a_hidden_pool_leaves_no_trace_for_a_user_nor_for_another_pools_admin(world):
    ok(world.admin.rest("PATCH", "/projects/physics", {"members": ["alice", "ada"]}))
    elsewhere = add_pool_elsewhere(world)
    hide_every_pool()
    Pool.objects.filter(id=elsewhere.id).update(name="elsewhere", is_restricted=False)
    rules = list(map(with_hidden_names, HTTP_RULES))
    project_pages = [rule for rule in rules if rule.method == "GET" and re.search("physics(/usage)?$", rule.address)]
    assert [bool(A_TRACE.search(visit(world, "admin", rule).content.decode())) for rule in project_pages].count(
        True
    ) == 2

    limit(world.admin, [elsewhere])
    assert not [rule for rule in project_pages if A_TRACE.search(visit(world, "admin", rule).content.decode())]
    world.admin.user.projects.clear()
    faults = walk(world, "other", fault_of_stranger, rules) + walk(world, "admin", fault_of_stranger, rules)
    assert not faults, "\n".join(faults)

    Pool.objects.update(is_restricted=True)
    unnamed = [rule for rule in rules if "other" in rule.let_in and not (rule.status or names_what_is_hidden(rule))]
    assert [rule.address for rule in unnamed if visit(world, "other", rule).status >= 500] == []
