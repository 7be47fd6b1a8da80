"""A real controller on the test database, stepped by hand, with scripted agents and a clock that the test moves."""

import time
from collections import Counter

import msgspec

from gridconsole import protocol
from gridconsole.control.controller import TICK_S, Controller
from gridconsole.control.lease import Tenure
from gridconsole.control.wire import Envelope, node_group
from gridconsole.jobs.models import Attempt, Claim, Job
from gridconsole.pools.models import Node
from gridconsole.protocol import Assign, Close, Committed, Outcome, Recall, Report, Result, SetTimeLimit, Started


def garbled(messages, chance):
    """Some dropped, some repeated, and some kept back to arrive out of order."""
    now, later = [], []
    for message in messages:
        for _ in range(chance.choices([0, 1, 2], [2, 7, 1])[0]):
            (later if chance.random() < 0.15 else now).append(message)
    return now, later


class ScriptedAgent:
    """Keeps the promises that the protocol asks of an agent, but runs nothing until it is told to."""

    def __init__(self, bench, row, facts):
        self.bench, self.id, self.name, self.digest = bench, row.id, row.name, row.credential_digest
        self.facts = facts
        self.load_average = 1.0
        self.health = None
        self.benchmarks = []
        self.rule, self.refusal, self.suspension = None, "", ""  # The last two are what it makes of the first.
        self.owner = {}
        self.cached = []
        self.variants = {}  # By task index, as last sent.
        self.asked_to_checkpoint = set()
        self.epoch = 0
        self.dismissed = False
        self.started = Counter()
        self.reboots = 0
        self.reboot()

    def reboot(self):
        self.reboots += 1
        self.works, self.queues, self.running, self.results = {}, {}, {}, {}
        self.seen, self.closed = set(), set()

    def say(self, message):
        message = msgspec.msgpack.decode(msgspec.msgpack.encode(message), type=type(message))
        self.bench.uplink.append(Envelope(self.id, self.digest, f"socket {self.reboots}", self.bench.now, message))

    def heartbeat(self):
        claims = {
            claim: protocol.ClaimState(self._held(claim), work.time_limit_s, self.suspension)
            for claim, work in self.works.items()
            if claim not in self.closed or self._held(claim)
        }
        usage = protocol.Usage(1.0, 10, 900, self.load_average, **self.owner)
        standing = self.rule and protocol.Standing(self.rule.digest, self.refusal)
        self.say(protocol.State(f"boot {self.reboots}", self.facts, usage, claims, self.health, self.cached, standing))
        started = [Started(claim, task.attempt, at) for claim, (task, at) in self.running.items()]
        self.say(Report(self.bench.now, started, list(self.results.values())))

    def _held(self, claim):
        running = [self.running[claim][0]] if claim in self.running else []
        ended = [result.attempt for result in self.results.values() if result.claim == claim]
        return [task.attempt for task in (*self.queues[claim], *running)] + ended

    def obey(self, orders):
        if isinstance(orders, protocol.Benchmark):
            self.benchmarks.append(orders)
            return
        if isinstance(orders, protocol.Scavenge):
            self.rule = orders.rule
            self.facts.monitor_only = self.facts.only_if_scavenged and not (self.rule and self.rule.opens_monitor)
            self.heartbeat()
            return
        if orders.epoch < self.epoch:
            return
        self.epoch = orders.epoch
        for command in orders.commands if orders.incarnation == f"boot {self.reboots}" else ():
            self._obey(command, command.claim)

    def _obey(self, command, claim):
        match command:
            case Assign(tasks=tasks, work=work):
                self.variants |= {task.index: command.variants.get(task.attempt) for task in tasks}
                if work and claim not in self.closed and claim not in self.works:
                    self.works[claim], self.queues[claim] = work, []
                if claim in self.works and claim not in self.closed:
                    self.queues[claim] += [task for task in tasks if task.attempt not in self.seen]
                    self.seen.update(task.attempt for task in tasks)
                else:
                    self._give_back(claim, [task.attempt for task in tasks])
            case Recall(attempts=attempts):
                self._give_back(claim, attempts)
            case Close(attempts=attempts):
                self.closed.add(claim)
                self._give_back(claim, [*attempts, *(task.attempt for task in self.queues.get(claim, ()))])
                if claim in self.running:
                    self.asked_to_checkpoint.update([self.works[claim].job_id] if command.will_resume else [])
                    self.finish(claim, Outcome.CANCELLED, 143)
            case SetTimeLimit(time_limit_s=limit) if claim in self.works:
                self.works[claim].time_limit_s = limit
            case Committed(attempts=attempts):
                for attempt in attempts:
                    self.results.pop(attempt, None)

    def _give_back(self, claim, attempts):
        if claim not in self.works:
            self.closed.add(claim)
        queued = {task.attempt for task in self.queues.get(claim, ())}
        returned = {each for each in attempts if each in queued or each not in self.seen}
        self.queues[claim] = [task for task in self.queues.get(claim, ()) if task.attempt not in returned]
        self.seen |= returned
        self._report([Result(claim, each, Outcome.RETURNED) for each in returned])

    def _report(self, results):
        self.results |= {result.attempt: result for result in results}
        self.say(Report(self.bench.now, [], results))

    def start(self):
        """The next task of each claim that is not running one."""
        for claim, queue in self.queues.items():
            if queue and claim not in self.running:
                task = queue.pop(0)
                self.running[claim] = task, self.bench.now
                self.started[self.works[claim].job_id, task.index] += not self.works[claim].is_for_member
                self.say(Report(self.bench.now, [Started(claim, task.attempt, self.bench.now)], []))

    def turn_down(self):
        """Loses every task that it has not started, as an agent with a full disk does."""
        waiting = [(claim, task) for claim, queue in self.queues.items() for task in queue]
        for queue in self.queues.values():
            queue.clear()
        self._report([Result(claim, task.attempt, Outcome.LOST, reason="No room.") for claim, task in waiting])

    def finish(self, claim, outcome=Outcome.COMPLETED, exit_code=0, **fields):
        task, at = self.running.pop(claim)
        self._report([Result(claim, task.attempt, outcome, at, self.bench.now, exit_code, **fields)])

    def finish_all(self, *how, **fields):
        for claim in self.commands_running:
            self.finish(claim, *how, **fields)

    def finish_task(self, job_id, index, *how):
        (claim,) = (c for c, (task, _) in self.running.items() if (self.works[c].job_id, task.index) == (job_id, index))
        self.finish(claim, *how)

    @property
    def tasks_running(self):
        return sorted((self.works[claim].job_id, self.running[claim][0].index) for claim in self.commands_running)

    @property
    def jobs_running(self):
        return sorted(self.works[claim].job_id for claim in self.commands_running)

    @property
    def commands_running(self):
        """The claims that are running a task, rather than holding the node for one that runs on another."""
        return [claim for claim in self.running if not self.works[claim].is_for_member]

    @property
    def waiting(self):
        return sum(map(len, self.queues.values()))


class Bench:
    def __init__(self, pool):
        self.pool, self.now = pool, time.time()
        self.agents, self.uplink, self.downlink = {}, [], []
        self.restart()

    def restart(self):
        self.controller = Controller(Tenure.acquire(self.pool.id, "bench"), self.now)

    def node(self, name="n1", cpus=1, memory_mb=4096, shared_account="", gpus=0, attributes=None, says=None, **fields):
        row = Node.objects.create(name=name, pool=self.pool, credential_digest=f"digest of {name}", **fields)
        facts = protocol.Facts(cpus, memory_mb, 1000, "Linux", "x86_64", "1", shared_account, multi_node=True)
        facts.gpus = [protocol.Gpu(f"GPU-{name}-{index}", "NVIDIA A100", 40960, 8.0) for index in range(gpus)]
        facts.attributes, facts.can_stage = attributes or {}, True
        facts = msgspec.structs.replace(facts, **says or {})
        agent = self.agents[node_group(row.id)] = ScriptedAgent(self, row, facts)
        agent.heartbeat()
        self.settle()
        return agent

    def step(self):
        envelopes, self.uplink = self.uplink, []
        deliveries = self.controller.step(self.now, envelopes, woken=True)
        self.downlink += [(self.agents[group], event) for group, event in deliveries if group in self.agents]

    def deliver(self):
        deliveries, self.downlink = self.downlink, []
        for agent, event in deliveries:
            if event["type"] == "forward":
                agent.obey(msgspec.msgpack.decode(event["data"], type=protocol.ToAgent))
            else:
                agent.dismissed |= event["credential_digest"] != agent.digest

    def step_garbled(self, chance):
        self.uplink, late_up = garbled(self.uplink, chance)
        self.step()
        self.downlink, late_down = garbled(self.downlink, chance)
        self.deliver()
        self.uplink, self.downlink = self.uplink + late_up, late_down

    def settle(self, start=True):
        """Passes messages, and lets agents start what they can, until nothing more happens."""
        while True:
            self.step()
            self.deliver()
            for agent in self.agents.values() if start else ():
                agent.start()
            if not self.uplink and self.controller.next_step_at:  # On a slow machine, matching takes several steps.
                return

    def pass_time(self, seconds, hearing_from=()):
        for _ in range(round(seconds / TICK_S)):
            self.now += TICK_S
            for agent in hearing_from:
                agent.heartbeat()
            self.step()
            self.downlink = [each for each in self.downlink if each[0] in hearing_from]
            self.deliver()

    def run_to_the_end(self, *how):
        self.settle()
        while any(agent.commands_running for agent in self.agents.values()):
            for agent in self.agents.values():
                agent.finish_all(*how)
            self.settle()

    def check_books(self):
        """Each task is in exactly one place, its job's counts say so, and no node is overbooked."""
        for job in Job.objects.all():
            current = list(job.attempts.filter(current=True).values_list("task_index", "state"))
            on_nodes = {index for index, state in current if state in ("queued", "running")}
            spans = [(index, span.standing) for span in job.ranges.all() for index in range(span.first, span.stop)]
            waiting = [index for index, standing in spans if standing < 2 or index not in on_nodes]
            assert sorted([index for index, _ in current] + waiting) == [index for run in job.runs for index in run]
            assert 0 <= job.parked <= job.queued
            states = Counter(state for _, state in current)
            assert [job.running, job.completed, job.failed] == [
                states[each] for each in ("running", "completed", "failed")
            ]
            assert sum(job.counts.values()) == job.task_count
        for node in Node.objects.with_allocation():
            assert node.allocated_cpus <= node.cpus and node.allocated_memory_mb <= node.memory_mb
        held = [
            uuid for uuids in Claim.objects.values_list("gpu_uuids", flat=True) for uuid in uuids.split(",") if uuid
        ]
        assert len(held) == len(set(held))
        live = Attempt.objects.exclude(claim_id=None)
        leads = Claim.objects.filter(position=0)
        assert set(live.values_list("claim_id", flat=True)) == set(leads.values_list("id", flat=True))
        for lead in leads.exclude(lead_id=None):
            gang = Claim.objects.filter(lead_id=lead.id).order_by("position")
            assert [each.node.name for each in gang] == live.get(claim_id=lead.id).node_names.split(",")
        assert not Claim.objects.exclude(position=0).exclude(lead_id__in=leads.values("id")).exists()
