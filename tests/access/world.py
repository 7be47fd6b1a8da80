"""A console with one of everything in it, so that each route has something real to name. The owner is alice."""

from datetime import timedelta
from http.cookies import SimpleCookie

from django.conf import settings
from django.db import transaction
from django.test import Client
from django.utils import timezone

from gridconsole import bridge_protocol as wire
from gridconsole import protocol
from gridconsole.accounts import links
from gridconsole.accounts.models import Identity, User
from gridconsole.accounts.secrets import digest_of
from gridconsole.alerts.kinds import Kind
from gridconsole.alerts.models import Alert
from gridconsole.bridges.models import Bridge
from gridconsole.control.wire import node_group
from gridconsole.formats.accounting.writing import csv_lines
from gridconsole.jobs.models import Attempt
from gridconsole.ledger import sources, tasks
from gridconsole.ledger.models import Chore
from gridconsole.notices.models import Notice
from gridconsole.packages.models import Package, Repository
from gridconsole.pools.installers import WHEEL_NAME
from gridconsole.pools.models import JoinRequest, Node
from gridconsole.whatif import tasks as registering  # noqa: F401
from tests.bench import ScriptedAgent
from tests.bridges import scripted
from tests.bridges.scripted import ok
from tests.flows import step, submit
from tests.health import fleet
from tests.packages.conftest import publish, upload
from tests.storage.conftest import content_of, sha, tar_of
from tests.tuning import sites

SECRET = "s3cret-value"  # In what alice's jobs run and write.
PASSWORD = "a long enough phrase"
BUNDLE = tar_of({"result": SECRET.encode()})


def credential_of(machine):
    return f"the credential of the machine that is named {machine}"


class World:
    """`names` has what a route's address or body may mention."""

    def __init__(self, alice, bob, operator, admin, bench, webhook_url, folder):
        self.alice, self.bob, self.operator, self.admin, self.bench = alice, bob, operator, admin, bench
        self._browser = Client()  # Making one takes longer than most requests do.
        self.names = {"password": PASSWORD, "webhook": webhook_url, "folder": folder, "wheel": WHEEL_NAME}
        for make in (self._accounts, self._jobs, self._shared, self._nodes, self._alerts, self._history, self._bridge):
            self.names |= make()

    def request(self, method, address, data, content_type, headers, cookies=None):
        """Returns the response and its content. Afterwards it is as if it had never been made."""
        self._browser.cookies = SimpleCookie(cookies)
        with transaction.atomic():
            response = self._browser.generic(method, address, data, content_type, headers=headers)
            content = content_of(response)
            transaction.set_rollback(True)
        return response, content

    def _make(self, path, body=None, by=None):
        return ok((by or self.admin).rest("POST", path, body))

    def _accounts(self):
        User.objects.update(unix_account="someone")
        carol = User.objects.create_user("carol", PASSWORD)
        self._make("/projects", {"name": "physics", "members": ["alice"]})
        self._make("/projects", {"name": "unused"})
        return {
            "token": self._make("/tokens", {}, self.alice)["id"],
            "identity": Identity.objects.create(issuer=settings.SIGN_ON.issuer, subject="waiting").id,
            "sign_in_link": links.SIGN_IN.url_for(carol).partition("/sign-in/")[2],
            "password_link": links.SET_PASSWORD.url_for(carol).partition("/set-password/")[2],
        }

    def _node(self, name):
        row = Node.objects.create(name=name, pool=self.bench.pool, credential_digest=digest_of(credential_of(name)))
        facts = protocol.Facts(8, 8192, 1000, "Linux", "x86_64", "1", "", can_stage=True, can_stream=True)
        facts.gpus = [protocol.Gpu(f"GPU-{name}-0", "NVIDIA A100", 40960, 8.0)]
        agent = self.bench.agents[node_group(row.id)] = ScriptedAgent(self.bench, row, facts)
        agent.heartbeat()
        self.bench.settle()
        return agent

    def _keep(self, job_id, kind):
        attempt = Attempt.objects.filter(job=job_id).latest("id").id
        path = f"/agent/bundles/{attempt}/{kind}/{sha(BUNDLE)}?size={len(BUNDLE)}&offset=0"
        ok(Client().put(path, BUNDLE, headers={"Authorization": f"Bearer {credential_of('n1')}"}))
        return attempt

    def _jobs(self):
        alice, agent, digest = self.alice, self._node("n1"), upload(self.alice, b"an input")
        private = {"command": ["run", SECRET], "env": {"KEY": SECRET}, "memory_mb": 100}
        ended = alice.submit(**private, outputs=["*"])
        self.bench.settle()
        self._keep(ended, "outputs")
        agent.finish_all(protocol.Outcome.FAILED, 1, stdout=SECRET.encode(), stdout_size=len(SECRET), reason=SECRET)
        self.bench.settle()
        takes, inputs = [{"source": "result", "path": "result"}], [{"digest": digest, "path": "input"}]
        first = step("first", **private, inputs=inputs, takes=takes, outputs=["*"], checkpoint={"files": ["result"]})
        flow = submit(alice, first, step("second", "first", **private))
        workers = alice.submit(**private, workers={})
        self._make(f"/jobs/{workers}/shared", {"shared": [digest]}, alice)
        jobs = {"ended": ended, "running": flow["jobs"]["first"], "workers": workers, "flow": flow["id"]}
        jobs["queued"] = alice.submit(**private, requirements=f'Machine == "{SECRET}"', task_count=3)
        jobs["held"] = alice.submit(**private, hold=True)
        self.bench.settle()
        now = timezone.now()
        return jobs | {
            "input": digest,
            "attempt": self._keep(jobs["running"], "checkpoint"),
            "result": ok(alice.rest("GET", f"/jobs/{ended}/results"))["items"][0]["id"],
            "notice": Notice.objects.create(user=alice.user, job_id=ended, end="failed", ended_at=now, made_at=now).id,
        }

    def _shared(self):
        archive = tar_of({"run": b"two"})
        for person in (self.alice, self.bob, self.operator, self.admin):
            upload(person, archive)
            ok(person.rest("PATCH", "/notice-settings", {"address": "someone@example.org"}))
        for name in ("solver", "watched"):
            ok(publish(self.alice, name, version="1"))
        ok(publish(self.alice, "solver", {"run": b"newer"}, version="2"))
        Repository.objects.create(package=Package.objects.get(name="watched"), url=self.names["folder"], every_s=60)
        self._make("/templates", {"name": "private", "job": {"command": [SECRET]}}, self.alice)
        self._make("/templates", {"name": "train", "job": {"command": ["true"]}, "project": "physics"}, self.alice)
        templates = dict(self.alice.user.templates.values_list("name", "id"))
        spare = upload(self.alice, b"spare")
        return {"archive": sha(archive), "spare": spare, "x": sha(b"x"), **templates}

    def _nodes(self):
        pool, now = self.bench.pool, timezone.now()
        self._node("n2")
        fleet.node(pool, "old", [fleet.card("old", 0, is_missing=True)], can_upgrade=True, agent_build="0" * 64)
        fleet.node(pool, "server", monitor_only=True, can_scavenge=True)
        asking = JoinRequest.objects.create(node=Node.objects.get(name="n2"), credential_digest="new", address="there")
        self._make("/pools", {"name": "empty"})
        group = {"name": "cpu", "provisioner": "cloud", "nodes": "c[1-2]", "cpus": 2, "memory_mb": 4096}
        self._make("/pools/default/elastic-groups", group)
        self._make("/nodes/n2/gpus/take-out", {"gpu": 0, "reason": "noisy"})
        self.bench.settle()
        ok(self.admin.rest("PATCH", "/pools/default/policy", {"order": "easy"}))
        booking = {"user": "alice", "nodes": ["n2"], "starts_at": now + timedelta(days=1), "duration_s": 3600}
        join = self._make("/pools/default/join-tokens")
        return {
            "tomorrow": (now + timedelta(days=1)).isoformat(),
            "join_request": asking.id,
            "join_token": join["id"],
            "join_secret": join["token"],
            "booking": self._make("/bookings", booking)["id"],
            "rollout": self._make("/rollouts", {"nodes": "old"})["id"],
        }

    def _alerts(self):
        now = timezone.now()
        self._make("/alert-destinations", {"name": "hook", "url": self.names["webhook"]})
        raised = {"kind": next(iter(Kind)), "path": "/nodes", "since": now, "opened_at": now}
        return {
            "alert": Alert.objects.create(subject="the console", **raised).id,
            "pool_alert": Alert.objects.create(subject="n2", pool=self.bench.pool, **raised).id,
        }

    def _history(self):
        log = "".join(csv_lines(sites.crowd(count=400))).encode()
        self._make("/datasets/site/imports", {"digest": upload(self.admin, log), "cpus": 8})
        tasks.run_chores()
        replay = self._make("/replays", {"dataset": "site"})["id"]
        search = self._make("/searches", {"dataset": "site"})["id"]
        tasks.run_chores()
        for person in (self.operator, self.admin):
            upload(person, log)
        of_the_pool = {"pool_replay": self._for_the_pool(replay), "pool_search": self._for_the_pool(search)}
        return {"replay": replay, "search": search, "log": sha(log), **of_the_pool}

    def _for_the_pool(self, chore_id):
        """A copy of a study, since the pool has too little history for one of its own."""
        chore = Chore.objects.get(id=chore_id)
        chore.id, chore.source, chore.owner = None, sources.of_pool(self.bench.pool), self.operator.user
        if "policy_version" in chore.result:
            chore.result["policy_version"] = 1
        chore.save()
        return chore.id

    def _bridge(self):
        self._make("/pools", {"name": "cluster", "kind": "slurm"})
        bridge = scripted.ScriptedBridge(self.admin, "cluster", "slurm", credential_of("front"))
        ok(bridge.join())
        bridge.hello()
        bridge.switch(True)
        bridge.has(scripted.node("s1"), settings=wire.Settings((wire.Partition("main", is_default=True),)))
        bridge.poll(scripted.QUEUE)
        bridge.poll("gone", problem="It does not answer.")
        ok(self.admin.rest("PATCH", "/pools/cluster/policy", {"queues": [{"name": "main", "max_time_s": 600}]}))
        self.alice.submit(pool="cluster", inputs=[{"digest": self.names["input"], "path": "input"}])
        Bridge.objects.update(heard_at=timezone.now() + timedelta(days=1))  # However long the test takes.
        self._make("/pools", {"name": "unjoined", "kind": "slurm"})
        return {
            "session": bridge.session,
            "report": bridge.number + 1,
            "difference": bridge.shown("/policy")["digest"],
            "bridge_secret": self._make("/pools/unjoined/join-tokens")["token"],
        }
