"""The short fault run, and what else needs a production site."""

import os
import re
import subprocess

import pytest

from gridconsole.client import Client, Unreachable
from tests.faults.running import run
from tests.faults.site import DEPLOY, SEARCHED, TOOLS, Site
from tests.rig import BIN, until

EVERY_KIND = 17


@pytest.fixture(scope="module")
def site(need):
    for tool in TOOLS:
        need(tool, SEARCHED)
    if os.geteuid() != 0:
        pytest.skip("only root can mount disks to fill")
    with Site(prefix="/grid") as site:
        yield site


def test_no_promise_is_broken_by_one_fault_of_every_kind(site):
    found = run(site, seed=1, fault_count=EVERY_KIND)
    assert (found.broken, len(found.faults), len(found.takeovers_s)) == ([], EVERY_KIND, 3)
    assert found.tasks > EVERY_KIND and site.ask("SELECT * FROM pools_setaside") == []


def test_only_the_private_authority_makes_the_console_trusted(site):
    with pytest.raises(Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
        Client(site.url, site.admin.login.token).me()


def test_a_shell_passes_through_nginx_to_whichever_web_has_its_node(site):
    env = site.env | {"GRID_URL": site.url, "GRID_TOKEN": site.admin.login.token, "GRID_CA_FILE": str(site.authority)}
    until(site.admin.me)
    done = subprocess.run([BIN / "grid", "shell", "--", "rev"], env=env, input=b"grid\n", capture_output=True, cwd="/")
    assert (done.returncode, done.stdout) == (0, b"dirg\n"), done.stderr


def test_systemd_accepts_the_units(need, tmp_path):
    for unit in DEPLOY.glob("*.service"):
        (tmp_path / unit.name).write_text(unit.read_text().replace("/opt/gridconsole/bin", str(BIN)))
    done = subprocess.run([need("systemd-analyze"), "verify", *tmp_path.iterdir()], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def doctor(site, **settings):
    env = site.env | {f"GRIDCONSOLE_{name}": str(value) for name, value in settings.items()}
    command = [BIN / "gridconsole", "doctor", "--ca-file", site.authority]
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_the_doctor_finds_the_example_sound(site):
    assert until(lambda: (done := doctor(site)).returncode == 0 and done.stdout, 120).count("ok ") == 6


def test_the_doctor_names_what_differs_on_one_server(site, tmp_path):
    job = site.admin.submit(["seq", "50000"])
    site.admin.wait(job.id, 120)
    url = f"{site.database_url}?options=-c%20synchronous_commit%3Doff"
    done = doctor(site, DATA_DIR=tmp_path, DEBUG=1, DATABASE_URL=url)
    assert done.returncode == 1
    for cause in (
        "GRIDCONSOLE_DEBUG is on",
        "synchronous_commit off",
        "same data folder",
        "Redis or secret key",
        "leads pool default has another secret key",
    ):
        assert cause in done.stdout


def test_the_doctor_names_what_does_not_answer(site, tmp_path):
    done = doctor(site, REDIS_URL=f"unix://{tmp_path}/none", DATABASE_URL=site.database_url + "-none")
    assert "GRIDCONSOLE_REDIS_URL does not" in done.stdout and 'database "postgres-none" does not' in done.stdout
    assert "Processes: not checked" in done.stdout and done.stderr == ""


def test_the_doctor_names_a_proxy_that_strips_the_prefix(site):
    sound = (config := site.folder / "nginx.conf").read_text()
    try:
        with site.nginx.down():
            config.write_text(sound.replace("http://gridconsole;", "http://gridconsole/;"))
        until(lambda: "pass on the whole path, with /grid" in doctor(site).stdout)
    finally:
        with site.nginx.down():
            config.write_text(sound)


def test_the_doctor_names_what_a_proxy_lacks(site):
    config = site.folder / "nginx.conf"
    config.write_text(re.sub(r".*(Upgrade|X-Forwarded-Proto|client_max_body_size).*", "", config.read_text()))
    with site.nginx.down():
        assert "cannot be reached" in doctor(site).stdout
    until(site.admin.me)
    said = doctor(site).stdout
    assert all(cause in said for cause in ("WebSockets do not", "FORWARDED_ALLOW_IPS", "client_max_body_size"))
