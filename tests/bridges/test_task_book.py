"""Whatever news comes, in whatever order, each task of a mirrored job is in exactly one place."""

from collections import Counter

from django.db import transaction
from hypothesis import given, settings
from hypothesis import strategies as st

from gridconsole import bridge_protocol as wire
from gridconsole.jobs.models import Claim, Job
from tests.bridges.scripted import QUEUE, news, run

indices = st.sampled_from(["0", "1", "2", "0-2", "1-3", "0-4:2", "2-40"])
spans = st.builds(wire.Tasks, indices, st.sampled_from(["queued", "blocked", "held", *wire.ENDED]))
runs = st.builds(
    lambda index, state, at: wire.Tasks(str(index), state, run=run(at=at, until=None if state == "running" else 99)),
    st.integers(0, 3),
    st.sampled_from(["running", "running", *wire.ENDED]),
    st.integers(10, 12),
)


@settings(max_examples=30)
@given(st.lists(st.lists(spans | runs, min_size=1, max_size=4), min_size=2, max_size=5))
def test_counts_always_sum_to_the_number_of_tasks(slurm, reports):
    number = slurm.number
    with transaction.atomic():
        try:
            for tasks in reports:
                slurm.report(QUEUE, jobs=[news(1, *tasks)])
                check(Job.objects.get())
        finally:
            transaction.set_rollback(True)
            slurm.number = number


def check(job):
    current = list(job.attempts.filter(current=True).values_list("task_index", "state"))
    names = ["queued", "queued", "queued", "cancelled", "failed", "completed"]
    current += [(index, names[it.standing]) for it in job.ranges.all() for index in range(it.first, it.stop)]
    assert sorted(index for index, _ in current) == [index for each in job.runs for index in each]
    assert Counter(state for _, state in current) == Counter(job.counts)
    assert sum(job.counts.values()) == job.task_count
    assert (job.finished_at is None) == bool(job.queued or job.running)
    assert Claim.objects.count() == job.attempts.filter(state="running").count() == job.running
