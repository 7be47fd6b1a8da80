"""A pool in memory, and short ways to write what goes in it."""

from gridconsole.classad import parse
from gridconsole.protocol import Gpu
from gridconsole.scheduler.core import Scheduler
from gridconsole.scheduler.explain import explain
from gridconsole.scheduler.limits import Use
from gridconsole.scheduler.model import Job, Node, Request
from gridconsole.scheduler.policy import Booking, Group, Policy, Rule, SlotPlan
from gridconsole.scheduler.ranges import History, Range, WaitingTasks
from gridconsole.scheduler.survey import Survey

GIB = 1024
A100, T4 = ("NVIDIA A100", 80 * GIB, 8.0), ("Tesla T4", 16 * GIB, 7.5)
OWNERS = {1: "alice", 2: "bob", 3: "carol"}


def node(number=1, cpus=4, memory_mb=None, gpus=(), **fields):
    devices = tuple(Gpu(f"GPU-{number}-{index}", *kind) for index, kind in enumerate(gpus))
    fields = {"system": "Linux", "architecture": "x86_64", "online": True, "accepting": True, **fields}
    return Node(number, f"n{number}", cpus, memory_mb or cpus * 4 * GIB, devices, **fields)


def job(number, tasks=1, owner=1, priority=0, max_running=None, attributes=None, **asks):
    request = Request(owner_name=OWNERS[owner], attributes=tuple((attributes or {}).items()), **asks)
    return Job(number, owner, request, WaitingTasks([Range(0, tasks)]), priority, max_running)


def rule(cpus=4, memory_mb=0, lend=False, nodes="GPUs > 0", jobs="RequestGPUs > 0"):
    return Rule("gpus", parse(nodes), parse(jobs), cpus, memory_mb, lend)


def group(nodes="true", start=None, rank=None, slots=(), name="some", owner=""):
    return Group(name, parse(nodes), start and parse(start), rank and parse(rank), tuple(slots), owner)


def booking(parts, user="bob", starts=100, ends=200, project=None):
    parts = {number: uuids and frozenset(uuids) for number, uuids in parts.items()}
    return Booking(7, None if project else user, project, starts, ends, parts)


def policy(start="true", rank="0", groups=(), rules=(), bookings=(), **others):
    return Policy(parse(start), parse(rank), tuple(groups), tuple(rules), tuple(bookings), **others)


TWO_GPU_SLOTS_AND_TWO_PLAIN = group(slots=[SlotPlan(1, gpus=1), SlotPlan(1, gpus=1), SlotPlan(1), SlotPlan(1)])
GPGPU_START = "((SlotID < 3) && (GPGPU =?= True)) || ((SlotID > 2) && (GPGPU =!= True))"
MISSPELT_START = GPGPU_START.replace("GPGPU", "GPUGPU", 1)


class Floor:
    def __init__(self, nodes, jobs=(), stopwatch=float, **settings):
        self.nodes, self.jobs, self.now = list(nodes), [], 0.0
        self.scheduler = Scheduler(stopwatch)
        self.running, self.evicted, self.kept = {}, [], {}
        self.follow(policy(**settings))
        for each in self.nodes:
            self.scheduler.node_changed(each)
        self.add(*jobs)

    def follow(self, new_policy):
        self.policy = new_policy
        self.scheduler.follow(new_policy)

    def add(self, *jobs):
        for each in jobs:
            self.jobs.append(each)
            self.scheduler.job_changed(each)

    def plan(self, *jobs, at=None):
        """Submits these, and returns the claims that open."""
        self.add(*jobs)
        self.now = self.now if at is None else at
        plan = self.scheduler.plan(self.now)
        assert {start.claim for start in plan.starts}.isdisjoint(plan.evictions)
        self.running |= {start.claim: start.task_index for start in plan.starts}
        self.evicted += [claim for claim in plan.evictions if claim.leads]
        for each in self.kept:
            each.kept_for = None
        self.kept = self.scheduler.kept
        for each, waiting in self.kept.items():
            each.kept_for = waiting.id
        return [start.claim for start in plan.starts]

    def starts(self, *jobs, at=None):
        return [claim.job.id for claim in self.plan(*jobs, at=at)]

    def end(self, *claims):
        for claim in claims:
            index = self.running.pop(claim)
            if claim.eviction:
                self.evicted.remove(claim)
                claim.job.tasks.put_back(index, History())
            for each in claim.gang or (claim,):
                self.scheduler.release(each)

    def clear_evicted(self):
        self.end(*self.evicted)

    def survey(self, other_policy=None):
        survey = Survey(self.nodes, other_policy or self.policy, self.now)
        for claim in self.running if survey.limits.counts_anything else ():
            survey.limits.count(claim.job.request, 1, Use.of(claim.gang or (claim,)))
        return survey

    def why(self, waiting):
        return explain(waiting, self.survey())
