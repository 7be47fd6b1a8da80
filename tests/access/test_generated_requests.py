"""schemathesis finds no request that the REST API answers with a 500.

GRIDCONSOLE_TESTS_EXAMPLES says how many to try on each operation. What is generated rarely names anything that exists,
so most requests are one that rules.txt says succeeds, with some of its parts replaced by generated ones.
"""

import json
import os
import random
import re
import socket
import subprocess
import traceback
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import pytest
import schemathesis
from hypothesis import Phase, given, settings

from tests.access.rules import HTTP_RULES

EXAMPLES = int(os.environ.get("GRIDCONSOLE_TESTS_EXAMPLES", 3))
# All that these do is connect to something, which `sealed` would refuse.
LEFT_OUT = {"/api/v1/alert-destinations/{name}/test", "/api/v1/notice-settings/test", "/api/v1/jobs/{job_id}/calls"}
AWKWARD = (
    *(0, -1, 2**31, 2**63, -(10**30), 10**400, 1e308, float("nan"), None, True, [], {}, [[]], [None], {"": ""}),
    *("", " ", "\0", "\ud800", "²", "%", "[", "a[1-", "n[1-99999999999]", "9" * 5000, "1e999", "é" * 300),
    *("0001-01-01T00:00+23:00", "9999-12-31T23:59-23:00", "default", "cluster", "n1", "site", "alice", "physics"),
)


def with_awkward_value(value, chance):
    """Somewhere inside it."""
    if not (value and isinstance(value, dict | list)) or chance.random() < 0.1:
        return chance.choice(AWKWARD)
    changed = value.copy()
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    changed[key] = with_awkward_value(value[key], chance)
    return changed


def blend(sound, generated, chance):
    if not (isinstance(sound, dict) and isinstance(generated, dict)):
        return chance.choice((sound, generated))
    share = chance.choice((0.1, 0.4, 1))
    return sound | {name: value for name, value in generated.items() if chance.random() < share}


def sound_requests(operation, names):
    """For each of its rules: who may make it, and its path's parameters, its query and its body."""
    pattern = re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", operation.path)
    for rule in HTTP_RULES:
        address, body = rule.filled(names)
        if rule.method == operation.method.upper() and (match := re.fullmatch(pattern, urlsplit(address).path)):
            yield (
                rule.let_in,
                {"path": match.groupdict(), "query": dict(parse_qsl(urlsplit(address).query)), "body": body},
            )


def requests_from(case, sound, chance):
    body = case.body if isinstance(case.body, dict | list | str | int | float | bytes) else None
    generated = {"path": case.path_parameters or {}, "query": case.query or {}, "body": body}
    yield generated
    for part in ("query", "body"):
        if generated[part] or sound[part]:
            yield sound | {part: (blended := blend(sound[part], generated[part], chance))}
            yield sound | {part: with_awkward_value(blended, chance) if blended and part == "body" else blended}
    for part in ("path", "query"):
        if names := list(generated[part]):
            yield sound | {part: sound[part] | {chance.choice(names): chance.choice(AWKWARD)}}


def send(world, person, operation, path, query, body):
    """Returns what the console raised, or the status that it gave, if that is its own fault."""
    segments = {name: quote(str(value), safe="", errors="surrogatepass") for name, value in path.items()}
    address = f"{operation.path.format(**segments)}?{urlencode(query, doseq=True, errors='surrogatepass')}"
    data = body if isinstance(body, bytes) else "" if body is None else json.dumps(body, default=repr)
    headers = {"Authorization": f"Bearer {person.token}"}
    try:
        response, _ = world.request(operation.method.upper(), address, data, "application/json", headers)
    except Exception as error:
        ours = [each for each in traceback.extract_tb(error.__traceback__) if "/gridconsole/" in each.filename]
        return f"{error!r:.150} in {ours[-1].name}", f"{address:.200} {data!r:.400}"
    return response.status_code >= 500 and (str(response.status_code), f"{address:.200} {data!r:.400}")


def faults_of(world, operation):
    sound, faults, chance = list(sound_requests(operation, world.names)), {}, random.Random(operation.label)
    assert sound, f"{operation.label} has no rule."

    @settings(max_examples=EXAMPLES, phases=[Phase.generate])
    @given(operation.as_strategy())
    def try_one(case):
        let_in, request = chance.choice(sound)
        for each in requests_from(case, request, chance):
            person = (
                world.admin if "admin" in let_in and ("owner" not in let_in or chance.random() < 0.3) else world.alice
            )
            if fault := send(world, person, operation, **each):
                faults.setdefault(*fault)

    try_one()
    return [f"{operation.label}: {cause}\n    {request}" for cause, request in faults.items()]


def test_no_generated_request_is_answered_with_a_500(world):
    schema = schemathesis.openapi.from_dict(json.loads(world.admin.get("/api/v1/openapi.json").content))
    operations = [each.ok() for each in schema.get_all_operations()]
    assert {each.path for each in operations} > LEFT_OUT
    faults = [fault for each in operations if each.path not in LEFT_OUT for fault in faults_of(world, each)]
    assert not faults, "\n".join(faults)


def test_nothing_that_a_request_names_can_be_reached_or_run(admin, sealed, webhook):
    assert admin.rest("POST", "/alert-destinations", {"name": "hook", "url": webhook.url}).status_code == 201
    assert not admin.rest("POST", "/alert-destinations/hook/test").json()["delivered"] and not webhook.calls
    with pytest.raises(ConnectionRefusedError, match="lets nothing out"):
        socket.create_connection(webhook.server_address)
    with pytest.raises(ConnectionRefusedError, match="lets nothing out"):
        subprocess.run(["true"])
