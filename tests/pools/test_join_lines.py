"""The systemd and cloud-init forms of a join line. tests/e2e/test_service.py runs the service that they make."""

import stat
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.e2e.service_manager import Machine


@pytest.fixture
def made(operator, settings):
    settings.PUBLIC_URL = "https://grid.example.org/a%20b"
    wanted = {"node_name": "n1", "monitor_only": True, "allow_upgrades": True}
    return operator.rest("POST", "/pools/default/join-tokens", wanted).json()


def files_of(machine):
    return {
        str(path.relative_to(machine.root)): (
            stat.S_IMODE(path.stat().st_mode),
            path.read_text().replace(str(machine.root), ""),
        )
        for path in machine.root.glob("etc/**/*")
        if path.is_file()
    }


def test_systemd_and_cloud_init_write_the_same_files_with_the_token_in_a_private_one(made, tmp_path):
    pasted, booted = Machine(tmp_path / "pasted"), Machine(tmp_path / "booted")
    pasted.paste(made["systemd"])
    assert made["cloud_init"].startswith("#cloud-config\n")
    config = yaml.safe_load(booted.rooted(made["cloud_init"]))
    for each in config["write_files"]:
        Path(each["path"]).write_text(each["content"])
        Path(each["path"]).chmod(int(each["permissions"], 8))
    (booted.root / "bin/apt-get").symlink_to("systemctl")  # So that this test can never install anything.
    booted.paste("\n".join(config["runcmd"]))

    expected = {
        "etc/grid-agent.token": (0o600, f"GRID_JOIN_TOKEN={made['token']}\n"),
        "etc/systemd/system/grid-agent.service": (0o644, made["systemd_unit"]),
    }
    assert files_of(pasted) == files_of(booted) == expected and made["token"] not in made["systemd_unit"]
    assert (booted.root / "systemctl.log").read_text().endswith("daemon-reload\nenable --now --no-block grid-agent\n")
    assert "enable grid-agent\nrestart" in (pasted.root / "systemctl.log").read_text()


def test_every_form_carries_the_options(made, tmp_path):
    machine, options = Machine(tmp_path), "--name n1 --monitor-only --allow-upgrades"
    machine.paste(made["systemd"])
    command = " ".join(machine.command("ExecStart"))
    assert command.endswith(options) and "--url https://grid.example.org/a%20b " in command
    assert made["join_line"].endswith(f" sh -s -- {options}")


def test_systemd_finds_nothing_wrong_with_the_unit(made, need, tmp_path):
    unit = tmp_path / "grid-agent.service"
    unit.write_text(made["systemd_unit"])
    verdict = subprocess.run([need("systemd-analyze"), "verify", "--man=no", unit], capture_output=True, text=True)
    assert verdict.returncode == 0 and "grid-agent" not in verdict.stdout + verdict.stderr


def test_the_page_gives_all_four(operator):
    page = operator.post("/join", {"pool": "default", "readmits": "on", "monitor_only": "on"}).text
    assert page.count("GRID_JOIN_TOKEN=join_") == 3 and page.count("$env:GRID_JOIN_TOKEN = &#x27;join_") == 1
    assert page.count(" --monitor-only") == 4
    assert "new and wiped nodes" in page and "--allow-upgrades" not in page


def test_only_monitors_of_a_native_pool_are_allowed_to_be_scavenged(admin):
    def lines_with_it(pool, **wanted):
        made = admin.rest("POST", f"/pools/{pool}/join-tokens", {"allow_scavenging": True, **wanted}).json()
        return [name for name, text in made.items() if "--allow-scavenging" in str(text)]

    admin.rest("POST", "/pools", {"name": "old", "kind": "slurm"})
    assert len(lines_with_it("default", monitor_only=True)) == 5
    assert not lines_with_it("default") and not lines_with_it("old", monitor_only=True)
    ticked = {"monitor_only": "on", "allow_scavenging": "on"}
    assert admin.post("/join", {"pool": "default", **ticked}).text.count(" --allow-scavenging") == 4
    assert " --allow-scavenging" not in admin.post("/join", {"pool": "old", **ticked}).text
