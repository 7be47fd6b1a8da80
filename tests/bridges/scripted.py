"""A bridge that says what the test tells it to, over the console's real protocol."""

import time

import msgspec
from django.test import Client

from gridconsole import bridge_protocol as wire
from gridconsole import protocol
from gridconsole.jobs.models import Job

T0 = int(time.time()) - 3000
QUEUE = "queue"


def node(name, cpus=4, gpus=0, partitions="main", **fields):
    devices = tuple(protocol.Gpu(f"slurm-{at}", "a100", 0) for at in range(gpus))
    attributes = (("Partitions", f'"{partitions}"'),)
    return wire.NodeFacts(name, fields.pop("state", "idle"), cpus, 8192, devices, attributes=attributes, **fields)


def run(on=("n1",), at=10, until=None, code=None, cpus=1, gpus=0):
    places = tuple(wire.Place(name, cpus, 100, gpus) for name in on)
    return wire.Run(T0 + at, places, until and T0 + until, code, output=("/home/out", ""))


def running(index=0, **how):
    return wire.Tasks(str(index), "running", run=run(**how))


def ended(index=0, code=0, until=70, **how):
    state, reason = ("failed", f"Exited with code {code}.") if code else ("completed", "")
    return wire.Tasks(str(index), state, reason, run(until=until, code=code, **how))


def queued(indices="0"):
    return wire.Tasks(indices, "queued")


def news(key, *tasks, account="stranger", submitted_at=T0, **facts):
    return wire.JobNews(str(key), wire.JobFacts(account, submitted_at, **facts), tasks)


def ok(response):
    assert response.status_code < 300, response.content
    return response.json() if response.content else None


def refusal(response):
    return response.status_code, response.json()["detail"]


class ScriptedBridge:
    def __init__(self, admin, pool, kind, credential=None):
        self.admin, self.pool, self.kind, self.session, self.number = admin, pool, kind, "", 0
        credential = credential or f"the credential of the bridge of {pool}"
        self.http = Client(headers={"Authorization": f"Bearer {credential}", protocol.VERSION_HEADER: "1"})

    @classmethod
    def of_new_pool(cls, admin, pool, kind):
        ok(admin.rest("POST", "/pools", {"name": pool, "kind": kind}))
        return cls(admin, pool, kind)

    def token(self, **fields):
        return ok(self.admin.rest("POST", f"/pools/{self.pool}/join-tokens", fields))["token"]

    def join(self, token=None):
        body = {"name": "front", "token": token or self.token()}
        return self.http.post(f"/{protocol.BRIDGE_PATH}/join/{self.kind}", body, content_type="application/json")

    def post(self, route, message):
        body = msgspec.msgpack.encode(message)
        return self.http.post(f"/{protocol.BRIDGE_PATH}/{route}", body, content_type="application/msgpack")

    def call(self, route, message, answer=None):
        response = self.post(route, message)
        assert response.status_code == 200, response.content
        return msgspec.msgpack.decode(response.content, type=answer)

    def hello(self, allows_control=True, incarnation="first"):
        welcome = self.call("hello", wire.Hello(incarnation, allows_control, "root", "1"), wire.Welcome)
        self.session, self.number = welcome.session, 0
        return welcome

    def switch(self, control):
        ok(self.admin.rest("PATCH", f"/pools/{self.pool}/bridge", {"control": control}))

    def report(self, source, **parts):
        self.number += 1
        self.call("report", wire.Report(self.session, self.number, source, **parts))

    def poll(self, source, problem="", history_problem="", **parts):
        standing = wire.Standing(source, None if problem else 0.1, 0.1, 10, problem, None, history_problem)
        self.report(source, standing=standing, **parts)

    def lists(self, *jobs, source=QUEUE, **parts):
        self.poll(source, jobs=list(jobs), **parts)

    def has(self, *nodes, **parts):
        self.poll(wire.NODES, nodes=list(nodes), **parts)

    def orders(self, *outcomes):
        return self.call("orders", wire.Asking(self.session, list(outcomes)), list[wire.AnyOrder])

    def agree(self):
        orders = self.orders()
        self.orders(*(wire.Outcome(each.id, "done") for each in orders))
        return orders

    def accept(self, key):
        (order,) = self.orders()
        self.orders(wire.Outcome(order.id, "done", source=QUEUE, key=str(key)))
        return order

    def job(self, key):
        return Job.objects.filter(pool__name=self.pool, outside_id=str(key)).latest("id")

    def shown(self, path=""):
        return ok(self.admin.rest("GET", f"/pools/{self.pool}/bridge{path}"))
