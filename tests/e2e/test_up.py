"""Starting, stopping and configuring a console."""

import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import pytest

from gridconsole.client import Client, Unreachable
from gridconsole.launcher.address import Address
from tests import postgresql
from tests.rig import Console, is_alive, until

ROOT = Path(__file__).parent.parent.parent


def test_ctrl_c_stops_every_process_and_the_next_start_has_everything(workspace):
    with Console() as console:
        done = console.admin.wait(console.admin.submit(["seq", "100000"]).id)
        cut_short = console.admin.submit(script="echo started; [ $GRID_ATTEMPT = 2 ] || sleep 300")
        until(lambda: console.admin.output(cut_short.id))
        everything = console.up.descendants()
        assert console.up.stop() == 0
        until(lambda: not any(map(is_alive, everything)))
        assert "Traceback" not in console.logs
        console.start()
        assert console.admin.output(done.id).split() == [b"%d" % each for each in range(1, 100001)]
        assert console.admin.wait(cut_short.id).state == "completed" and console.admin.nodes().count == 1


def test_a_taken_port_or_data_folder_gets_one_clear_line(console, tmp_path):
    same_folder = console.run("gridconsole", "up", "--port=0")
    same_port = console.run("gridconsole", "up", f"--port={console.port}", env={"GRIDCONSOLE_DATA_DIR": str(tmp_path)})
    assert same_folder.stderr.startswith(f"Error: Another console is using {console.data}.")
    assert same_port.stderr.startswith(f"Error: Port {console.port} is already in use.")
    assert [(each.returncode, each.stderr.count("\n")) for each in (same_folder, same_port)] == [(1, 1), (1, 1)]


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ({"GRIDCONSOLE_REDIS_URL": "unix:///no/such/socket"}, "Cannot use GRIDCONSOLE_REDIS_URL"),
        ({"GRIDCONSOLE_DATABASE_URL": "postgres://%2Fno%2Fsuch%2Ffolder/grid"}, "Cannot use the database"),
        ({"GRIDCONSOLE_DATABASE_URL": "nonsense"}, "A GRIDCONSOLE_ setting is wrong"),
        ({"GRIDCONSOLE_PUBLIC_URL": "grid.example.org"}, "The public URL must be like"),
        ({"GRIDCONSOLE_DATA_DIR": "/dev/null/data"}, "Cannot use /dev/null"),
    ],
)
def test_a_bad_setting_gets_one_clear_line(console, tmp_path, setting, words):
    result = console.run("gridconsole", "up", "--port=0", env={"GRIDCONSOLE_DATA_DIR": str(tmp_path), **setting})
    assert result.stderr.startswith(f"Error: {words}") and result.stderr.count("\n") == 1


def test_accounts_are_made_from_the_command_line_and_manage_py_works(console, unique):
    name = unique("user")
    link = console.run("gridconsole", "user", "add", name, "--role", "operator").stdout
    token = console.run("gridconsole", "token", name).stdout
    assert link.startswith(f"{console.url}/set-password/") and len(link.split()) == len(token.split()) == 1
    assert Client(console.url, token).me().role == "operator"
    assert console.run("gridconsole", "token", "nobody").stderr == "Error: There is no user named 'nobody'.\n"
    assert "no issues" in console.run("python", str(ROOT / "manage.py"), "check").stdout


@pytest.mark.parametrize(("host", "url"), [("0.0.0.0", "http://192.0.2.7:8000"), ("::", "http://[2001:db8::7]:8000")])
def test_the_public_url_is_of_the_family_that_is_listened_on(monkeypatch, host, url):
    own = {socket.AF_INET: ["127.0.0.1", "192.0.2.7"], socket.AF_INET6: ["::1", "fe80::7%eth0", "2001:db8::7"]}
    addresses = [SimpleNamespace(family=family, address=each) for family in own for each in own[family]]
    monkeypatch.setattr(psutil, "net_if_stats", lambda: {"eth0": SimpleNamespace(isup=True)})
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: {"eth0": addresses})
    for name in ("GRIDCONSOLE_PUBLIC_URL", "GRIDCONSOLE_ALLOWED_HOSTS"):
        monkeypatch.setenv(name, "")
    assert Address(host, 8000, None, None, None).export() == url


def test_tls_and_the_public_url(need, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    subject = ["-subj", "/CN=grid.test", "-addext", "subjectAltName=DNS:grid.test"]
    make = [need("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", cert, *subject]
    subprocess.run(make, check=True, capture_output=True)
    with Console(f"--tls-cert={cert}", f"--tls-key={key}", "--public-url=https://grid.test") as console:
        assert console.run("grid", "submit", "--wait", "seq", "20000").stdout.endswith("\n20000\n")
        assert "https://grid.test/jobs/2" in console.run("grid", "submit", "true").stdout
        assert console.sign_in_link.startswith("https://grid.test/")
        assert "https://grid.test/install/agent" in console.admin.create_join_token("default").join_line
        with httpx.Client(base_url=console.url, verify=False, trust_env=False, timeout=60) as http:
            assert "Secure" in http.get("/login", headers={"Host": "grid.test"}).headers["Set-Cookie"]
            refused = http.get("/login", headers={"Host": "other.test"})
            assert refused.status_code == 400 and "GRIDCONSOLE_PUBLIC_URL" in refused.text
        with pytest.raises(Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
            Client(console.url, "token").me()
        agent = console.agent("wary")
        until(lambda: "CERTIFICATE_VERIFY_FAILED" in agent.output)
        assert "wary" not in [node.name for node in console.admin.nodes()]


@pytest.fixture
def outside_services(need, workspace):
    """PostgreSQL and Redis, each on a socket of its own."""
    need("initdb", postgresql.SEARCHED)
    command = [need("redis-server"), "--port", "0", "--unixsocket", workspace / "redis", "--save", ""]
    with postgresql.server() as url, subprocess.Popen(command, cwd=workspace, stdout=subprocess.DEVNULL) as redis:
        try:
            until((workspace / "redis").exists)
            yield {"GRIDCONSOLE_DATABASE_URL": url, "GRIDCONSOLE_REDIS_URL": f"unix://{workspace}/redis"}
        finally:
            redis.terminate()


def test_postgresql_and_an_outside_redis_with_a_standby_controller(outside_services):
    with Console(env=outside_services) as console:
        client = console.admin
        array = client.submit(
            script="echo $GRID_ATTEMPT; [ $((GRID_TASK_INDEX % 100)) != 0 -o $GRID_ATTEMPT = 2 ]", task_count=500
        )
        assert client.wait(array.id).counts["failed"] == 5
        console.spawn([console.bin / "gridconsole", "control"])
        leader = console.child("launcher control")
        leader.suspend()
        client.retry(array.id)
        assert client.wait(array.id, 60).counts["completed"] == 500 and client.output(array.id, 100) == b"2\n"
        until(lambda: client.notices(end="completed").count)
        leader.resume()

        held = client.submit(["seq", "50000"], cpus=4000, idempotency_key="once")
        assert client.submit(["seq", "50000"], cpus=4000, idempotency_key="once").id == held.id
        client.edit(held.id, cpus=1)
        assert client.wait(held.id).state == "completed" and client.output(held.id, start=-6) == b"50000\n"
        with console.http() as browser:
            browser.get(console.sign_in_link)
            node = client.nodes().items[0].name
            pages = [
                "/",
                "/jobs?q=9999999999999999999999",
                f"/jobs/{array.id}",
                "/nodes",
                f"/nodes/{node}",
                "/pools",
                "/audit",
            ]
            assert [browser.get(page).status_code for page in pages] == [200] * len(pages)
        assert "Traceback" not in console.logs and not (console.data / "redis.sock").exists()


def test_two_consoles_share_a_redis_without_colliding(outside_services):
    env = {"GRIDCONSOLE_REDIS_URL": outside_services["GRIDCONSOLE_REDIS_URL"]}
    with Console(env=env) as one, Console(env=env) as two:
        jobs = [(each.admin, each.admin.submit(["echo", each.url]).id) for each in (one, two)]
        assert [client.wait(job_id).state for client, job_id in jobs] == ["completed"] * 2
        assert [client.output(job_id).decode().strip() for client, job_id in jobs] == [one.url, two.url]
