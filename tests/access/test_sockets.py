"""Who may open each socket of a real console, for how long, and what an agent may say on one."""

import asyncio
import contextlib
import re

import httpx
import msgspec
import pytest
import redis
from django.db import OperationalError
from websockets.exceptions import ConnectionClosed, InvalidStatus

from gridconsole import protocol
from gridconsole.client import Client
from gridconsole.control import admission, sockets
from gridconsole.protocol import Assign, Outcome, Report, Result, Started, Stream, Tail
from gridconsole.stream_protocol import Parcel, ToCaller
from tests.access.rules import PEOPLE, SOCKET_RULES
from tests.access.world import PASSWORD
from tests.e2e.test_sockets import dial
from tests.rig import PATIENCE_S, until

CALLER = "0123456789abcdef" * 2


def as_bearer(secret):
    return {"Authorization": f"Bearer {secret}", protocol.VERSION_HEADER: str(protocol.VERSION)}


def csrf_header(cookies):
    return {"X-CSRFToken": next(value for name, value in cookies.items() if name.startswith("csrf"))}


def read_until_closed(socket):
    with pytest.raises(ConnectionClosed):
        until(lambda: socket.recv(timeout=PATIENCE_S) is None)


def is_open(socket):
    with contextlib.suppress(ConnectionClosed):
        return socket.ping().wait(PATIENCE_S) and socket.close_code is None
    return False


class SignedIn:
    """A new user, with a browser's cookies and an API token."""

    def __init__(self, console, name, role):
        self.console, self.name = console, console.admin.add_user(name, role).name
        self.cookies = self.set_password()
        self.token = re.search(r"grid_[\w-]{43}", self.post("/tokens").text)[0]
        self.client = Client(console.url, self.token)

    def set_password(self):
        """In another browser, whose cookies it returns."""
        with httpx.Client(trust_env=False, timeout=PATIENCE_S) as browser:
            browser.get(link := self.console.admin.password_link(self.name))
            browser.post(link, data={"password": PASSWORD}, headers=csrf_header(browser.cookies))
            return dict(browser.cookies)

    @property
    def headers(self):
        return {"Cookie": "; ".join(map("=".join, self.cookies.items())), **csrf_header(self.cookies)}

    def post(self, path):
        return httpx.post(self.console.url + path, headers=self.headers, trust_env=False, timeout=PATIENCE_S)

    def dial_page(self):
        return dial(self.console, "/live", self.console.url, **self.headers)

    def dial_stream(self, token=None):
        job = self.client.submit(["true"], hold=True)
        return dial(self.console, f"/streams/{job.id}/{CALLER}", **as_bearer(token or self.token))


class Machine:
    """A node that says only what the test tells it to."""

    def __init__(self, console, pool, name):
        self.console, self.name, self.headers = console, name, as_bearer(name * 4)
        with console.http() as http:
            wanted = {"name": name, "token": console.admin.create_join_token(pool).token}
            http.post("/agent/join", json=wanted, headers=self.headers).raise_for_status()

    def dial(self):
        return dial(self.console, "/agent/socket", **self.headers)

    def say(self, message):
        self.socket.send(msgspec.msgpack.encode(message))

    def offer(self):
        facts = protocol.Facts(1, 1024, 1000, "Linux", "x86_64", "1", "", can_stage=True, can_stream=True)
        self.say(protocol.State("boot", facts, protocol.Usage(0, 0, 1000), {}))

    def come_online(self):
        """A new pool's controller may not be listening yet."""
        until(lambda: self.offer() or self.console.admin.node(self.name).online)

    def start_a_task(self):
        while True:
            orders = msgspec.msgpack.decode(self.socket.recv(timeout=PATIENCE_S), type=protocol.ToAgent)
            if assigned := [each for each in getattr(orders, "commands", ()) if isinstance(each, Assign)]:
                self.claim, task = assigned[0].claim, assigned[0].tasks[0]
                self.attempt, self.index = task.attempt, task.index
                return self.say(Report(1e9, [Started(self.claim, self.attempt, 1e9)], []))


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def new_user(console, unique):
    return lambda role="user": SignedIn(console, unique("user"), role)


@pytest.fixture
def machine(console, own_pool, unique, stack):
    def machine():
        joined = Machine(console, own_pool, unique("machine"))
        stack.callback(console.admin.revoke_node, joined.name)
        joined.socket = stack.enter_context(joined.dial())
        return joined

    return machine


def test_every_socket_has_a_rule():
    *routes, anything_else = sockets.router.routes
    paths = [rule.filled({"running": 1})[0][1:] for rule in SOCKET_RULES]
    assert anything_else.callback is sockets._refuse
    assert [str(route.pattern) for route in routes if not any(map(route.pattern.match, paths))] == []


def test_each_socket_lets_in_those_that_its_rule_names_and_nobody_else(console, new_user, machine):
    roles = ("user", "user", "operator", "admin")
    people = {name: new_user(role=role) for name, role in zip(PEOPLE, roles, strict=True)}
    visitors = {name: each.headers | as_bearer(each.token) for name, each in people.items()}
    visitors |= {"anonymous": {protocol.VERSION_HEADER: str(protocol.VERSION)}, "newcomer": as_bearer("x" * 40)}
    visitors |= {"node": machine().headers, "other-node": machine().headers}
    names = {"running": people["owner"].client.submit(["true"], hold=True).id}

    def may_open(path, headers):
        try:
            with dial(console, path, console.url, **headers):
                return True
        except InvalidStatus as refusal:
            assert refusal.response.status_code in (401, 403)
            return False

    for rule in SOCKET_RULES:
        path, _ = rule.filled(names)
        assert {name for name, headers in visitors.items() if may_open(path, headers)} == rule.let_in, path
    assert may_open(f"/live/jobs/{10**200}", visitors["admin"]) and not may_open("/elsewhere", visitors["admin"])


def test_a_socket_ends_with_whatever_admitted_it_and_no_other_does(console, new_user, machine, stack):
    disabled, leaver, demoted, careless, bystander = (new_user(role="operator") for _ in range(5))
    token, revoked, unheard, kept = bystander.client.create_token(), machine(), machine(), machine()
    pages = [each.dial_page() for each in (disabled, leaver, demoted, careless)]
    streams = [disabled.dial_stream(), bystander.dial_stream(token.token)]
    ending = [*map(stack.enter_context, pages + streams), revoked.socket, unheard.socket]
    staying = [*map(stack.enter_context, (bystander.dial_page(), bystander.dial_stream())), kept.socket]
    assert all(map(is_open, ending))

    console.admin.change_user(disabled.name, is_active=False)
    console.admin.change_user(demoted.name, role="user")
    console.admin.revoke_token(token.id)
    console.admin.revoke_node(revoked.name)
    careless.set_password()
    assert leaver.post("/logout").status_code == 302
    # As when the controller's word is lost: only the database knows.
    console.tamper(f"UPDATE pools_node SET credential_digest = NULL WHERE name = '{unheard.name}'")

    for socket in ending:
        read_until_closed(socket)
    assert all(map(is_open, staying))


def test_a_pages_socket_ends_when_its_user_is_limited_or_a_pool_is_hidden_from_them(console, own_pool, new_user, stack):
    limited, stranger, named = new_user(role="operator"), new_user(), new_user()
    console.admin.change_user(limited.name, pools=["default", own_pool])
    *ending, staying = (stack.enter_context(each.dial_page()) for each in (limited, stranger, named))
    assert all(map(is_open, ending))

    console.admin.change_user(limited.name, pools=[own_pool])
    stack.callback(console.admin.set_visibility, own_pool, restricted=False)
    console.admin.set_visibility(own_pool, restricted=True, users=[named.name])

    for socket in ending:
        read_until_closed(socket)
    assert is_open(staying)


def test_one_read_checks_every_socket_and_an_outage_closes_none(monkeypatch):
    monkeypatch.setattr(admission, "RECHECK_EVERY_S", 0)
    monkeypatch.setattr(admission, "from_database", lambda read: lambda held: asyncio.to_thread(read, held))
    reads = []

    def still_good(held):
        reads.append(len(held))
        if len(reads) == 1:
            raise OperationalError
        return held - {7}

    async def first_to_lapse():
        doorkeeper = admission.Doorkeeper(still_good)
        holders = {asyncio.create_task(doorkeeper.until_lapsed(each)): each for each in range(3000)}
        done, _ = await asyncio.wait(holders, return_when=asyncio.FIRST_COMPLETED)
        return [holders[each] for each in done]

    assert asyncio.run(first_to_lapse()) == [7] and reads[:2] == [3000, 3000]


def test_an_agent_can_speak_only_for_its_own_attempts(console, own_pool, machine, stack):
    admin, honest, liar = console.admin, machine(), machine()
    honest.come_online(), liar.come_online()
    job = admin.submit(["true"], pool=own_pool, task_count=2, memory_mb=10, workers={})
    honest.start_a_task(), liar.start_a_task()
    until(lambda: admin.job(job.id).counts["running"] == 2)
    caller = stack.enter_context(dial(console, f"/streams/{job.id}/{CALLER}", **as_bearer(admin.login.token)))
    caller.recv(timeout=PATIENCE_S)  # Its roster, so it is listening.

    for claim in (honest.claim, liar.claim):
        liar.say(Stream(claim, honest.attempt, CALLER, packet=b"forged"))
        liar.say(Report(1e9, [], [Result(claim, honest.attempt, Outcome.FAILED, exit_code=1, stdout=b"forged")]))
    for attempt in (honest.attempt, 10**9):
        liar.say(Tail(job.id, attempt, "stdout", 0, b"forged"))
    # A socket's messages are handled in order, so once these have had their effect, so have those.
    liar.say(Tail(job.id, liar.attempt, "stdout", 0, b"its own"))
    liar.say(Stream(liar.claim, liar.attempt, CALLER, packet=b"its own"))
    heard = (msgspec.msgpack.decode(message, type=ToCaller) for message in caller)
    assert next(each.packet for each in heard if isinstance(each, Parcel)) == b"its own"
    assert (admin.output(job.id, liar.index), admin.output(job.id, honest.index)) == (b"its own", b"")
    with redis.Redis(unix_socket_path=str(console.data / "redis.sock")) as bus:
        assert b"forged" not in b"".join(bus.get(key) or b"" for key in bus.scan_iter("*:output:*"))
    with console.http() as http:
        assert (
            http.post(f"/agent/output/{honest.attempt}/stdout/0", content=b"x", headers=liar.headers).status_code == 410
        )
    liar.say(Report(1e9, [], [Result(liar.claim, liar.attempt, Outcome.COMPLETED, exit_code=0)]))
    until(lambda: admin.task(job.id, liar.index).state == "completed")
    assert admin.task(job.id, honest.index).state == "running"


def test_a_malformed_or_huge_message_closes_that_socket_and_no_other(console, new_user, machine, stack):
    user, bystander, sender = new_user(), machine(), machine()
    diallers = sender.dial, user.dial_page, user.dial_stream
    others = [bystander.socket, *(stack.enter_context(each()) for each in diallers[1:])]
    too_long = msgspec.msgpack.encode(Tail(1, 1, "stdout", 0, bytes(protocol.INLINE_OUTPUT_BYTES + 1)))
    too_deep = b"\x82\xa4type\xa4Gone\xa1x" + b"\x91" * 1_000_000 + b"\x00"
    endless = b"\x82\xa4type\xa6Report\xa7started\xdd\xff\xff\xff\xff"
    for message in (b"\xc1", "text", b"", too_long, too_deep, endless, bytes(protocol.MAX_MESSAGE_BYTES + 1)):
        for dialler in diallers:
            with dialler() as socket:
                with contextlib.suppress(ConnectionClosed):
                    socket.send(message), socket.send(message)
                read_until_closed(socket)
    assert all(map(is_open, others))
    bystander.come_online()
