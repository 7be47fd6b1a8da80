"""Made-up pools, each with something that a change of policy would put right."""

import random

from gridconsole.ledger import sources, store, tasks
from gridconsole.tuning import tasks as registering  # noqa: F401
from tests.whatif.histories import job

JOBS = 600


def arrivals(kinds, every_s, first=0, count=JOBS):
    """`kinds` pairs each kind of job with its weight."""
    chance, at = random.Random(3), first * 1000
    for number in range(first, first + count):
        at += round(chance.expovariate(1 / every_s))
        fields = chance.choices(*zip(*kinds, strict=True))[0]
        yield job(number, at, **fields | {"run_s": round(fields["run_s"] * chance.uniform(0.5, 1))})


def crowd(every_s=420, **options):
    large, small = {"cpus": 8, "run_s": 2400, "limit": 3600}, {"run_s": 60, "limit": 120, "user": "bo"}
    return list(arrivals([(large, 1), (small, 4)], every_s, **options))


def short_queue(bench):
    bench.node(cpus=8)
    return {"order": "easy"}, crowd()


def development_limits(bench):
    bench.node("small", cpus=1), bench.node("large", cpus=8)
    queues = [{"name": "debug", "nodes": "TotalCpus == 1"}, {"name": "main", "nodes": "TotalCpus > 1"}]
    brief, long = {"run_s": 100, "limit": 300, "queue": "debug"}, {"run_s": 4000, "limit": 7200, "queue": "debug"}
    return {"queues": queues}, arrivals([(brief, 9), (long, 1)], 600)


def default_time(bench):
    bench.node(cpus=8)
    queues = [{"name": "main", "default_time_s": 86400}]
    wide, vague = {"cpus": 5, "run_s": 2400, "limit": 2400}, {"run_s": 100, "limit": 86400, "took_default": True}
    kinds = [(wide, 1), (wide | {"cpus": 8}, 1), (vague, 8)]
    return {"queues": queues, "order": "easy"}, arrivals([(it | {"queue": "main"}, n) for it, n in kinds], 440)


def shared_nodes(bench):
    bench.node(cpus=8)
    one_of_eight = {"cpus": 8, "requested_cpus": 1, "nodes": 1, "run_s": 900, "queue": "main"}
    return {"queues": [{"name": "main", "exclusive": True}]}, arrivals([(one_of_eight, 1)], 900)


def gpu_reservation(bench):
    bench.node(cpus=8, gpus=1)
    kinds = [({"run_s": 900}, 4), ({"run_s": 100, "gpus": 1}, 1)]
    return {"reservations": [{"name": "kept", "cpus_per_gpu": 6}]}, arrivals(kinds, 330)


def set_up(admin, bench, site):
    policy, jobs = site(bench)
    assert admin.rest("PATCH", "/pools/default/policy", policy).status_code == 200
    store.add(sources.of_pool(bench.pool), list(jobs))


def searched(person, **wanted):
    answer = person.rest("POST", "/searches", wanted)
    assert answer.status_code == 202, answer.json()
    tasks.run_chores()
    found = person.rest("GET", f"/searches/{answer.json()['id']}").json()
    assert found["state"] == "completed", found
    return found["result"]
