"""The typed client covers REST."""

import inspect
import re
import typing

import httpx
import msgspec
import pytest

from gridconsole.api import api
from gridconsole.client import (
    Client,
    GridError,
    Unreachable,
    accounting,
    alerts,
    bookings,
    bridges,
    dashboards,
    elastic,
    health,
    history,
    identities,
    job_file_calls,
    joining,
    node_actions,
    notices,
    packages,
    policy,
    projects,
    records,
    replays,
    results,
    scavenging,
    storage,
    templates,
    transfers,
    tuning,
    upgrades,
    workers,
    workflows,
)
from gridconsole.client.environment import carried
from gridconsole.client.settings import Login, find_login, saved_login_path

SCHEMA = api.get_openapi_schema(path_prefix="/")
SHAPES = SCHEMA["components"]["schemas"]
CHOICES = ("cancel", "hold", "release", "retry", "rerun", "approve", "deny")


def test_every_route_has_a_method():
    def general(path):
        return re.sub(rf"{{.*?}}(?=/|$)|(?<=/)({'|'.join(CHOICES)})$", "*", path)

    calls = re.findall(
        r'"(GET|POST|PUT|PATCH|DELETE)",\s+f?"(/[^"]*)"', "".join(map(inspect.getsource, Client.__mro__[:-1]))
    )
    routes = {(method.upper(), general(path)) for path, methods in SCHEMA["paths"].items() for method in methods}
    assert routes == {(method, general(path)) for method, path in calls}


@pytest.mark.parametrize(
    "record",
    [
        each
        for module in (
            records,
            results,
            storage,
            transfers,
            packages,
            templates,
            elastic,
            alerts,
            notices,
            workflows,
            workers,
            job_file_calls,
            joining,
            upgrades,
            node_actions,
            health,
            history,
            identities,
            accounting,
            replays,
            tuning,
            policy,
            projects,
            bookings,
            bridges,
            dashboards,
            scavenging,
        )
        for each in vars(module).values()
        if isinstance(each, msgspec.StructMeta)
        and each.__name__ not in ("Struct", "Page", "_KeywordFields", "_Scavenging")
    ],
)
def test_each_record_has_its_routes_fields(record):
    assert set(record.__struct_fields__) == set(SHAPES[f"{record.__name__}Out"]["properties"])


def test_submit_takes_every_field_of_a_request():
    assert {"command", *typing.get_type_hints(records.JobOptions)} == set(SHAPES["JobRequest"]["properties"])


def test_a_job_inherits_neither_our_tokens_nor_this_login():
    variables = {
        "PATH": "/v/bin",
        "GRID_TOKEN": "x",
        "ALIAS": "Bearer grid_" + "a" * 43,
        "SSH_AUTH_SOCK": "/s",
        "AWS_KEY": "k",
    }
    assert carried(variables, ["AWS_*"]) == {"PATH": "/v/bin"}


def test_a_saved_token_goes_only_to_its_own_console(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    Login("https://one.example", "secret").write(saved_login_path())
    assert find_login().token == "secret"
    monkeypatch.setenv("GRID_URL", "https://two.example")
    assert find_login() == Login("https://two.example", "")


@pytest.fixture
def sent(monkeypatch):
    """The requests that reach a console which is too slow to answer any change."""
    requests = []

    def answer(request):
        if request.method == "GET":
            return httpx.Response(200, json={})
        requests.append(request)
        raise httpx.ReadTimeout("")

    monkeypatch.setattr(httpx.Client, "_transport_for_url", lambda *_: httpx.MockTransport(answer))
    return requests


@pytest.mark.parametrize(("key", "times"), [("", 1), ("once", 2)])
def test_a_submission_is_repeated_at_another_address_only_under_a_key(sent, key, times):
    with Client("http://127.0.0.1:1,http://127.0.0.1:2", "token") as client, pytest.raises(Unreachable):
        client.run_template("train", idempotency_key=key)
    assert len(sent) == times


@pytest.mark.parametrize("name", [".", ".."])
def test_a_name_of_dots_does_not_stand_for_what_holds_it(sent, name):
    with Client("http://127.0.0.1:1", "token") as client, pytest.raises(GridError) as refusal:
        client.remove_package_version("tools", name)
    assert ([each.url.path for each in sent], refusal.value.status) == ([], 404)


def test_a_query_that_fits_in_no_address_is_refused(sent):
    with Client("http://127.0.0.1:1", "token") as client, pytest.raises(GridError, match="too long"):
        client.nodes(q=",".join(f"node{number}" for number in range(10_000)))
