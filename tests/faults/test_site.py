"""The short fault run, and what else needs a production site."""

import os
import subprocess

import pytest

from gridconsole.client import Client, Unreachable
from tests.faults.running import run
from tests.faults.site import DEPLOY, SEARCHED, TOOLS, Site
from tests.rig import BIN, until

EVERY_KIND = 16


@pytest.fixture(scope="module")
def site(need):
    for tool in TOOLS:
        need(tool, SEARCHED)
    if os.geteuid() != 0:
        pytest.skip("only root can mount disks to fill")
    with Site() as site:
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
