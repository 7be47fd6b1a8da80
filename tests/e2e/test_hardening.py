"""A console as a site runs it: behind a proxy that ends TLS, on PostgreSQL and Redis with passwords, logging all."""

import contextlib
import json
import os
import re
import subprocess
import tempfile
from glob import glob
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import httpx
import psycopg
import pytest
import redis
from websockets.sync.client import connect

from gridconsole.client import Client
from tests.identity_provider import IdentityProvider
from tests.receivers import Mailbox
from tests.rig import Console, until

MANAGE = str(Path(__file__).parents[2] / "manage.py")
NOBODY = 65534
PUBLIC_URL = "https://grid.test"
PASSWORDS = {name: f"{name}/sesame@{len(name)}" for name in ("database", "redis", "mail", "ann", "guess", "changed")}


class Proxy(httpx.HTTPTransport):
    """Does to each request what a proxy that ends TLS would."""

    def __init__(self, console):
        super().__init__()
        self._port = console.port

    def handle_request(self, request):
        url = request.url.copy_with(scheme="http", host="127.0.0.1", port=self._port)
        headers = {**request.headers, "X-Forwarded-Proto": "https"}
        return super().handle_request(httpx.Request(request.method, url, headers=headers, content=request.read()))


def browser_for(console):
    return httpx.Client(base_url=PUBLIC_URL, transport=Proxy(console), timeout=60)


def submit_form(browser, url, **fields):
    proof = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', browser.get(url).text)[1]
    return browser.post(url, data={"csrfmiddlewaretoken": proof, **fields}, headers={"Origin": PUBLIC_URL})


def urls_for(folder, database=PASSWORDS["database"], cache=PASSWORDS["redis"]):
    return {
        "GRIDCONSOLE_DATABASE_URL": f"postgres://grid:{quote(database, '')}@{quote(str(folder), '')}/postgres",
        "GRIDCONSOLE_REDIS_URL": f"unix://:{quote(cache, '')}@{folder}/redis",
    }


@contextlib.contextmanager
def guarded_services(need):
    """The folder in which PostgreSQL and Redis have their sockets."""
    programs = os.pathsep.join([os.environ["PATH"], *glob("/usr/lib/postgresql/*/bin")])
    postgres, redis_server = Path(need("initdb", programs)).resolve().parent, need("redis-server")
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gridconsole-work-")))
        folder.chmod(0o777)
        (folder / "password").write_text(PASSWORDS["database"])
        (folder / "password").chmod(0o644)
        account = {"user": NOBODY, "group": NOBODY} if os.geteuid() == 0 else {}
        options = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **account}
        guarded = ["--auth=scram-sha-256", "--pwfile=password", "-U", "grid"]
        initdb = [postgres / "initdb", "-D", "pg", "-E", "UTF8", "--no-locale", "--no-sync", *guarded]
        subprocess.run(initdb, check=True, **options)
        for command in (
            [postgres / "postgres", "-D", "pg", "-F", "-k", folder, "-c", "listen_addresses="],
            [redis_server, "--port", "0", "--unixsocket", "redis", "--save", "", "--requirepass", PASSWORDS["redis"]],
        ):
            stack.callback(stack.enter_context(subprocess.Popen(command, **options)).terminate)
        until(lambda: subprocess.run([postgres / "pg_isready", "-h", folder], **options).returncode == 0)
        until((folder / "redis").exists)
        yield folder


@pytest.fixture(scope="module")
def site(need):
    with guarded_services(need) as folder, IdentityProvider() as provider, Mailbox() as mailbox:
        provider.register(PUBLIC_URL)
        env = {
            "GRIDCONSOLE_LOG_LEVEL": "debug",
            "GRIDCONSOLE_MAIL_URL": mailbox.url.replace("://", f"://ops:{quote(PASSWORDS['mail'], '')}@"),
            "FORWARDED_ALLOW_IPS": "127.0.0.1",
        }
        with Console(f"--public-url={PUBLIC_URL}", env=env | urls_for(folder) | provider.variables) as console:
            yield SimpleNamespace(console=console, provider=provider, folder=folder)


def test_the_deployment_checks_pass_and_plain_http_still_serves_this_machine(site):
    checked = site.console.run("python", MANAGE, "check", "--deploy", "--fail-level=DEBUG")
    assert checked.stdout == "System check identified no issues (3 silenced).\n", checked.stderr
    direct, proxied = site.console.http().get("/healthz"), browser_for(site.console).get("/login")
    assert direct.status_code == 200 and "Strict-Transport-Security" not in direct.headers
    assert proxied.headers["Strict-Transport-Security"] == "max-age=31536000"
    assert "Secure" in proxied.headers["Set-Cookie"]


def test_no_kind_of_answer_lets_in_a_script_from_elsewhere(site):
    job = site.console.admin.submit(["echo", "<script>alert(1)</script>"])
    assert site.console.admin.wait(job.id).state == "completed"
    visitor, admin = browser_for(site.console), site.console.http()
    answers = [
        (200, visitor.get("/login")),
        (200, visitor.get("/api/v1/docs")),
        (200, visitor.get("/api/v1/openapi.json")),
        (200, visitor.get("/healthz")),
        (200, visitor.get("/install/agent")),
        (200, visitor.get("/static/ui/logo.svg")),
        (200, admin.get("/metrics")),
        (200, admin.get(f"/api/v1/jobs/{job.id}/tasks/0/stdout")),
        (302, visitor.get("/jobs")),
        (302, visitor.get("/sign-in/provider")),
        (400, visitor.get("/sign-in/provider/callback")),
        (400, visitor.get("/login", headers={"Host": "other.test"})),
        (401, visitor.get("/api/v1/me")),
        (403, visitor.post("/login")),
        (404, visitor.get("/static/nothing.js")),
        (405, visitor.get("/logout")),
        (413, visitor.post("/login", content=b"x" * 5 * 1024**2)),
        (422, visitor.get("/login?next=%00")),
    ]
    for status, answer in answers:
        policy = dict(each.strip().partition(" ")[::2] for each in answer.headers["Content-Security-Policy"].split(";"))
        assert (answer.url, answer.status_code) == (answer.url, status)
        assert policy.get("script-src", policy["default-src"]) in ("'self'", "'none'"), answer.url
        assert answer.headers["X-Content-Type-Options"] == "nosniff", answer.url


def use_every_secret(site):
    """Each is also given wrongly, or where it fails. Returns those that the console or the provider made."""
    console, browser = site.console, browser_for(site.console)
    link = console.admin.add_user("ann").password_link
    assert submit_form(browser, link, password=PASSWORDS["ann"]).status_code == 302
    assert submit_form(browser, "/login", username="ann", password=PASSWORDS["guess"]).status_code == 200
    assert browser.post("/api/v1/login", json={"name": "ann", "password": PASSWORDS["guess"]}).status_code == 401
    ann = Client(console.url, console.admin.log_in("ann", PASSWORDS["ann"]).token)
    assert browser.get("/api/v1/me", headers={"Authorization": f"Bearer {ann.login.token}x"}).status_code == 401
    console.http(ann).patch("/api/v1/notice-settings", json={"address": "ann@example.org"}).raise_for_status()
    mailed = console.http(ann).post("/api/v1/notice-settings/test").json()
    assert not mailed["delivered"] and "sesame" not in mailed["error"]  # That server cannot take a password.

    join_token = console.admin.create_join_token("default").token
    console.agent("second", token=join_token)
    until(lambda: any(node.name == "second" and node.online for node in console.admin.nodes()))
    job = ann.submit(["sh", "-c", "echo $KEY"], env={"KEY": "job/sesame"})
    assert ann.wait(job.id).state == "completed"

    site.provider.knows("s1", "ben")
    for changes, status in (({}, 302), ({"aud": "another"}, 502)):
        site.provider.alter_id_token(**changes)
        way_back = site.provider.answer(browser.get("/sign-in/provider").headers["Location"], "s1")
        assert browser.get(way_back).status_code == status
    cookies = "; ".join(f"{name}={value}" for name, value in browser.cookies.items())
    socket_url = console.url.replace("http", "ws") + "/live"
    with connect(socket_url, origin=PUBLIC_URL, additional_headers={"Cookie": cookies}, proxy=None) as socket:
        assert socket.response.status_code == 101

    nodes = [json.loads(each.read_text())["credential"] for each in console.folder.glob("**/agent*/credential")]
    assert len(nodes) == 2
    tokens = [console.admin.login.token, ann.login.token, join_token, link.rpartition("/")[2]]
    return [*nodes, *tokens, *browser.cookies.values(), *site.provider.secrets_seen]


def break_the_services(site):
    console = site.console
    with psycopg.connect(urls_for(site.folder)["GRIDCONSOLE_DATABASE_URL"], autocommit=True) as database:
        database.execute("ALTER TABLE accounts_auditevent RENAME TO elsewhere")
        crashed = browser_for(console).get(console.sign_in_link)
        database.execute("ALTER TABLE elsewhere RENAME TO accounts_auditevent")
        assert crashed.status_code == 500 and "script-src 'self'" in crashed.headers["Content-Security-Policy"]

        cache = redis.Redis.from_url(urls_for(site.folder)["GRIDCONSOLE_REDIS_URL"], single_connection_client=True)
        try:
            cache.config_set("requirepass", PASSWORDS["changed"])
            cache.client_kill_filter(_type="normal", skipme=True)
            until(lambda: "invalid username-password" in console.up.output)
            database.execute(f"ALTER ROLE grid PASSWORD '{PASSWORDS['changed']}'")
            others = "pid <> pg_backend_pid() AND backend_type = 'client backend'"
            database.execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")
            until(lambda: "password authentication failed" in console.up.output)
        finally:
            database.execute(f"ALTER ROLE grid PASSWORD '{PASSWORDS['database']}'")
            cache.config_set("requirepass", PASSWORDS["redis"])


def test_no_secret_reaches_a_log(site):
    console = site.console
    secrets = use_every_secret(site)
    break_the_services(site)
    # The greeting holds the link on purpose, on standard output.
    logs = console.logs.replace(f"\n  {console.sign_in_link}\n", "", 1)
    assert "Internal Server Error: /sign-in/1/[hidden]" in logs and "could not be verified" in logs
    secrets += [(console.data / "secret-key").read_text(), console.sign_in_link.rpartition("/")[2]]
    secrets += [site.provider.client_secret, "sesame"]
    # Ends, since a library may shorten what it quotes.
    pieces = [piece for each in secrets for piece in (each[:16], each[-16:])]
    assert [line for line in logs.splitlines() if any(piece in line for piece in pieces)] == []


@pytest.mark.parametrize(
    ("wrong", "cause"), [("database", "password authentication failed"), ("cache", "invalid username-password")]
)
def test_a_password_refused_at_the_start_is_not_quoted(site, wrong, cause, tmp_path):
    env = urls_for(site.folder, **{wrong: PASSWORDS["guess"]}) | {"GRIDCONSOLE_DATA_DIR": str(tmp_path)}
    refused = site.console.run("gridconsole", "up", "--port=0", env=env)
    assert cause in refused.stderr and "sesame" not in refused.stdout + refused.stderr
