from datetime import timedelta

import pytest
from django.utils import timezone

from gridconsole.jobs.models import Job
from gridconsole.ledger import sources, store, tasks
from gridconsole.policy.history import Version
from gridconsole.tuning import steering
from gridconsole.tuning.tasks import tune_pools
from gridconsole.tuning.watching import LEAST_JOBS
from tests.tuning import sites
from tests.whatif.histories import job

HOUR = timedelta(hours=1)


class Site:
    """A pool whose history speaks for a short queue and for `fair`, and whose jobs lately waited a minute."""

    def __init__(self, admin, bench):
        self.admin, self.bench, self.now = admin, bench, timezone.now()
        sites.set_up(admin, bench, sites.short_queue)
        self.jobs_waited(60, at=self.now - HOUR / 2)

    def jobs_waited(self, seconds, at=None):
        submitted = at or self.now + timedelta(seconds=1)
        started = submitted + timedelta(seconds=seconds)
        ids = [self.admin.submit() for _ in range(LEAST_JOBS)]
        times = {"submitted_at": submitted, "started_at": started, "finished_at": started}
        Job.objects.filter(id__in=ids).update(**times, queued=0, state=Job.State.COMPLETED)

    def allow(self, **bounds):
        wanted = {"enabled": True, "trial_s": "1h", "every_s": "1d", "min_time_s": "1m"} | bounds
        assert self.admin.rest("PATCH", "/pools/default/self-tuning", wanted).status_code == 200
        self.search()

    def search(self):
        self.step()
        tasks.run_chores()
        self.step()

    def step(self, hours=0):
        self.now += hours * HOUR
        steering.step(self.bench.pool, self.now)

    @property
    def version(self):
        return Version.of(self.bench.pool.policy_versions.first())

    @property
    def trials(self):
        assert self.admin.get("/self-tuning").status_code == 200
        found = self.admin.rest("GET", "/pools/default/self-tuning/trials").json()["items"]
        return [(each["state"], each["version"], each["undone_in"]) for each in found]


@pytest.fixture
def site(admin, bench):
    return Site(admin, bench)


def test_nothing_changes_unless_an_admin_allows_it(site):
    tune_pools(), tasks.run_chores(), tune_pools()
    assert (site.version.number, site.trials) == (1, [])


def test_a_change_is_an_ordinary_version_and_is_kept_if_waits_are_no_worse(site):
    site.allow(kinds=["order"])
    assert (site.version.number, site.version.document.order, site.version.author) == (2, "fair", steering.AUTHOR)
    site.jobs_waited(64)
    site.step(0.5)
    assert site.trials == [("watching", 2, None)]
    site.step(0.5)
    assert (site.trials, site.version.number) == ([("kept", 2, None)], 2)


def test_it_is_rolled_back_if_waits_get_worse_and_is_not_tried_again(site):
    before = site.version.document
    site.allow(kinds=["order"])
    site.jobs_waited(70)
    site.step(0.5)
    assert (site.trials, site.version.document) == ([("rolled_back", 2, 3)], before)
    assert "mean wait rose from 1m to 1m 10s" in site.version.note
    site.now += 24 * HOUR
    site.jobs_waited(60, at=site.now - HOUR / 2)
    site.search()
    assert site.version.number == 3


def test_a_job_that_starves_counts_before_it_starts(site):
    site.allow(kinds=["order"])
    site.admin.submit()
    site.step(0.5)
    assert site.trials == [("rolled_back", 2, 3)]


def test_a_job_that_was_stuck_already_does_not_hide_worse_waits(site):
    Job.objects.filter(id=site.admin.submit(cpus=64)).update(submitted_at=site.now - 2 * HOUR)
    site.allow(kinds=["order"])
    site.jobs_waited(70)
    site.step(1)
    assert site.trials == [("rolled_back", 2, 3)]
    assert "mean wait rose from 1m to 1m 10s" in site.version.note


def test_time_on_hold_or_in_another_pool_is_no_wait_to_compare_with(site):
    held, moved = site.admin.submit(), site.admin.submit()
    for action in ("hold", "release"):
        assert site.admin.rest("POST", f"/jobs/{held}/{action}").status_code == 200
        site.bench.step()
    Job.objects.filter(id__in=(held, moved)).update(submitted_at=site.now - HOUR / 2, started_at=site.now)
    Job.objects.filter(id=moved).update(moved_at=site.now - HOUR / 60)
    site.allow(kinds=["order"])
    before = site.bench.pool.trials.get().before
    assert (before["jobs"], before["mean_wait_s"]) == (LEAST_JOBS + 1, 60)


@pytest.mark.parametrize("at", [1000, 240_000], ids=["earlier", "later"])
def test_it_passes_over_a_queue_that_would_have_killed_a_job(site, at):
    store.add(sources.of_pool(site.bench.pool), [job(9000, at, run_s=15_000, limit=None)])
    site.allow(kinds=["short_queue"])
    assert site.trials == []
    assert "it would kill jobs" in site.admin.rest("GET", "/pools/default/self-tuning").json()["outcome"]


def test_a_rolled_back_queue_is_closed_until_its_jobs_are_done(site):
    site.allow(kinds=["short_queue"])
    job_id = site.admin.submit(queue="short")
    site.step(0.5)
    assert [(each.name, each.open) for each in site.version.document.queues] == [("normal", True), ("short", False)]
    site.step()
    assert site.version.number == 3
    site.bench.run_to_the_end()
    site.step()
    assert Job.objects.get(id=job_id).state == "completed"
    assert [each.name for each in site.version.document.queues] == ["normal"]


@pytest.mark.parametrize(
    "bounds", [{"kinds": []}, {"kinds": ["order"], "orders": ["easy"]}, {"kinds": ["short_queue"], "min_time_s": "5h"}]
)
def test_it_keeps_within_its_bounds(site, bounds):
    site.allow(**bounds)
    assert (site.version.number, site.trials) == (1, [])
    assert (
        "Nothing is recommended: there was nothing to try."
        in site.admin.rest("GET", "/pools/default/self-tuning").json()["outcome"]
    )


def test_a_trial_lasts_at_least_a_minute(admin):
    refused = admin.rest("PATCH", "/pools/default/self-tuning", {"trial_s": "59s", "every_s": "1m"})
    assert refused.json()["fields"] == {"trial_s": "must be at least 1m"}


def test_an_admins_edit_ends_a_trial_and_is_never_overwritten(site):
    site.allow(kinds=["order"])
    site.admin.rest("PATCH", "/pools/default/policy", {"rank": "1"})
    site.jobs_waited(900)
    site.step(1)
    assert (site.trials, site.version.number) == ([("superseded", 2, None)], 3)


def test_the_form_sets_bounds_and_turning_it_off_leaves_the_change(site):
    site.allow(kinds=["order"])
    form = site.admin.get("/self-tuning").context["form"].initial | {"enabled": False, "tolerance_percent": 25}
    assert site.admin.post("/self-tuning", form | {"trial_s": "5s"}).context["form"].errors.keys() == {"trial_s"}
    assert site.admin.post("/self-tuning", form).status_code == 302
    found = site.admin.rest("GET", "/pools/default/self-tuning").json()
    assert (found["enabled"], found["bounds"]["tolerance_percent"], found["bounds"]["kinds"]) == (False, 25, ["order"])
    assert (site.trials, site.version.document.order) == ([("stopped", 2, None)], "fair")
