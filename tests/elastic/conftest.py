import json
from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from gridconsole import protocol
from gridconsole.control.wire import node_group
from gridconsole.elastic import commands, scaler
from gridconsole.elastic.models import Member, Run
from gridconsole.jobs import snapshot
from gridconsole.pools import enrolment
from gridconsole.pools.models import Lease, Node
from gridconsole.pools.requests import Join
from tests.bench import ScriptedAgent

# It keeps its environment where the test can read it, and fails while a file says so.
SCRIPT = """#!/bin/sh
env > "$1-$2.env"
echo "$1 of $2, token $GRID_JOIN_TOKEN"
! [ -e "refuse-$1" -o -e "refuse-$1-$2" ]
"""


class Site:
    """The real scaler, commands and controller, stepped by hand on a clock that the test moves.

    The commands only leave a note. A machine comes up or goes down, as a scripted agent, when the test says so.
    """

    def __init__(self, bench, admin, folder):
        self.bench, self.admin, self.folder, self.machines = bench, admin, folder, {}
        self.config = folder / "gridconsole.toml"
        (folder / "provision").write_text(SCRIPT)
        (folder / "provision").chmod(0o755)
        self.configure()

    def configure(self, **keys):
        keys = {"start": ["./provision", "start", "{node}"], "stop": ["./provision", "stop", "{node}"], **keys}
        lines = [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
        self.config.write_text("\n".join(["[provisioners.cloud]", *lines, ""]))

    def now(self):
        return datetime.fromtimestamp(self.bench.now, UTC)

    def call(self, method, path="", body=None, pool="default"):
        response = self.admin.rest(method, f"/pools/{pool}/elastic-groups{path}", body)
        assert response.status_code < 300, response.json()
        return response.json() if response.content else response.status_code

    def group(self, name="cpu", nodes="c[1-4]", pool="default", **fields):
        usual = {"provisioner": "cloud", "cpus": 2, "memory_mb": 4096, "idle_s": 60, "cooldown_s": 0}
        return self.call("POST", "", {"name": name, "nodes": nodes, **usual, **fields}, pool)

    def decide(self, from_job=0):
        Lease.objects.update(expires_at=datetime.now(UTC) + timedelta(hours=1))
        snapshot.survey_of.forget()
        self.bench.pool.refresh_from_db()
        assert scaler.follow(self.bench.pool, self.now())
        return scaler.decide(self.bench.pool, self.now(), from_job)

    def run_commands(self):
        while taken := commands.take_queued():
            for run, provisioner in taken:
                commands.perform(run, provisioner)

    def scale(self, after_s=0, rounds=3):
        """Returns the commands that were run."""
        before = set(Run.objects.values_list("id", flat=True))
        self.bench.now += after_s
        for _ in range(rounds):
            for machine in self.machines.values():
                machine.heartbeat()
            self.bench.now += 1.5  # So that the controller writes what it has heard.
            self.bench.settle()
            self.decide()
            self.run_commands()
        self.bench.settle()
        return [f"{run.kind} {run.node_name}" for run in Run.objects.exclude(id__in=before).order_by("id")]

    def environment(self, kind, name):
        lines = (self.folder / f"{kind}-{name}.env").read_text().splitlines()
        return dict(line.split("=", 1) for line in lines if "=" in line)

    def boot(self, *names, cpus=2, gpus=0):
        """As new machines, which have only the token that their start command was given."""
        for name in names:
            token = self.environment("start", name)["GRID_JOIN_TOKEN"]
            assert enrolment.join(Join(name=name, token=token), f"credential of {token}", "10.0.0.1")
            facts = protocol.Facts(cpus, 4096, 1000, "Linux", "x86_64", "1", "", multi_node=True)
            facts.gpus = [protocol.Gpu(f"GPU-{name}-{index}", "NVIDIA A100", 40960, 8.0) for index in range(gpus)]
            row = Node.objects.get(name=name)
            self.machines[name] = self.bench.agents[node_group(row.id)] = ScriptedAgent(self.bench, row, facts)
        return self.scale()

    def own_machine(self, name, **options):
        self.machines[name] = self.bench.node(name, **options)
        return self.machines[name]

    def power_off(self, *names):
        for name in names:
            self.machines.pop(name).say(protocol.Gone())
        return self.scale()

    def finish(self):
        for machine in self.machines.values():
            machine.finish_all()
        self.bench.settle()

    def states(self, group="cpu"):
        return {each["name"]: each["state"] for each in self.call("GET", f"/{group}/nodes")["items"]}

    def decision(self, group="cpu"):
        return self.call("GET", f"/{group}")["decision"]

    def phase(self, name):
        return Member.objects.get(node__name=name).phase

    def policy(self, pool="default", **changes):
        response = self.admin.rest("PATCH", f"/pools/{pool}/policy", changes)
        assert response.status_code == 200, response.json()


@pytest.fixture
def site(bench, admin, tmp_path, settings, monkeypatch):
    site = Site(bench, admin, tmp_path)
    settings.CONFIG_FILE = site.config
    monkeypatch.setattr(timezone, "now", site.now)
    yield site
    snapshot.survey_of.forget()
