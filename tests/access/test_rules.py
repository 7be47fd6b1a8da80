"""Every page and route, as each kind of visitor, against rules.txt. test_sockets.py does the same for sockets."""

import json
import re
from collections import defaultdict
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

import msgspec
from django.db import connection
from django.urls import URLResolver, get_resolver, resolve

from gridconsole import protocol
from tests.access.rules import HTTP_RULES, MACHINES, PEOPLE
from tests.access.world import SECRET, credential_of

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
# Any visit may save its session, or note that its token was used.
A_CHANGE = re.compile(r'\s*(INSERT|UPDATE|DELETE)(?!.*("django_session"|SET "last_used_at"))', re.IGNORECASE)


class Visit(NamedTuple):
    status: int
    is_sent_to_sign_in: bool
    has_changed_something: bool
    content: bytes
    location: str

    @property
    def is_refused(self):
        """What a visitor may not know of can look absent, and a node is told that what it sends is not wanted."""
        return self.status in (401, 403, 404, 410) or self.is_sent_to_sign_in

    def __str__(self):
        said = re.findall(r'(?:class="error"|role="alert").*?>(.*?)<', self.content.decode("latin-1"))
        return f"{self.status} {self.content[:200] if self.content.startswith(b'{') else said}"


def encoded(address, body):
    if isinstance(body, str):
        return body, "application/octet-stream"
    if re.fullmatch(r"/agent/bridge/\w+", address):
        return msgspec.msgpack.encode(body), "application/msgpack"
    if address.startswith(("/api/", "/agent/")):
        return "" if body is None else json.dumps(body), "application/json"
    return urlencode(body or {}), "application/x-www-form-urlencoded"


def visit(world, visitor, rule, method=None):
    """With all that the visitor has to show."""
    person = dict(zip(PEOPLE, (world.alice, world.bob, world.operator, world.admin), strict=True)).get(visitor)
    cookies = person and {name: each.value for name, each in person.cookies.items()}
    headers, names = {protocol.VERSION_HEADER: str(protocol.VERSION)}, world.names
    if "_secret" in rule.body:  # To join is to propose a new credential, and the token is what counts.
        headers["Authorization"] = f"Bearer {credential_of('new')}"
        names = names if visitor == "newcomer" else names | {"join_secret": "a guess", "bridge_secret": "a guess"}
    elif visitor != "anonymous":
        headers["Authorization"] = f"Bearer {person.token if person else credential_of(MACHINES[visitor])}"
    address, body = rule.filled(names)
    statements = []

    def note(execute, sql, *rest):
        statements.append(sql)
        return execute(sql, *rest)

    with connection.execute_wrapper(note):
        response, content = world.request(method or rule.method, address, *encoded(address, body), headers, cookies)
    location = response.get("Location", "")
    to_sign_in = location.startswith("/login?next=")
    return Visit(response.status_code, to_sign_in, any(map(A_CHANGE.match, statements)), content, location)


def fault_in(seen, rule, visitor):
    if visitor not in ("owner", "operator", "admin", "node") and SECRET.encode() in seen.content:
        return "is shown what is private"
    if visitor in rule.let_in:
        is_let_in = seen.status == rule.status if rule.status else seen.status < 400
        return None if is_let_in and not seen.is_sent_to_sign_in else "is not let in"
    return "is not refused" if not seen.is_refused else "changes something" if seen.has_changed_something else None


def test_each_rule_lets_in_those_that_it_names_and_nobody_else(world):
    faults = []
    for rule in HTTP_RULES:
        for visitor in rule.visitors:
            if fault := fault_in(seen := visit(world, visitor, rule), rule, visitor):
                faults.append(f"{rule.method} {rule.address}: {visitor} {fault} ({seen})")
    assert not faults, "\n".join(faults)


def routes_in(patterns, prefix=""):
    for each in patterns:
        route = URLResolver._join_route(prefix, str(each.pattern))
        yield from routes_in(each.url_patterns, route) if isinstance(each, URLResolver) else [route]


def methods_without_a_rule(world, rules):
    """A page that only shows something may answer any method as it answers GET."""
    rule = rules.get("GET") or next(iter(rules.values()))
    insider = next(each for each in reversed(rule.visitors) if each in rule.let_in)
    answers = {method: visit(world, insider, rule, method) for method in METHODS if method not in rules}
    taken = [method for method, seen in answers.items() if seen.status != 405]
    if not taken or rule.method != "GET":
        return taken
    as_for_get = visit(world, insider, rule)
    outsiders = [each for each in ("anonymous", *PEOPLE) if each not in rule.let_in]
    least_and_most_trusted = {*outsiders[:1], *outsiders[-1:]}
    return [
        method
        for method in taken
        if answers[method][:3] != as_for_get[:3]
        or any(fault_in(visit(world, each, rule, method), rule, each) for each in least_and_most_trusted)
    ]


def test_every_route_and_each_method_that_it_takes_has_a_rule(world):
    stated = defaultdict(dict)
    for rule in HTTP_RULES:
        address, _ = rule.filled(world.names)
        stated[resolve(urlsplit(address).path).route].setdefault(rule.method, rule)
    unstated = sorted(set(routes_in(get_resolver().url_patterns)) - stated.keys())
    for route, rules in stated.items():
        unstated += [f"{method} {route}" for method in methods_without_a_rule(world, rules)]
    assert not unstated, "\n".join(["Say in rules.txt who may use these:", *unstated])
