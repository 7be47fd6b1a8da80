import pytest

from gridconsole.ledger import sources, store
from gridconsole.policy import files
from gridconsole.policy.models import PolicyVersion
from gridconsole.tuning import judging
from gridconsole.tuning.findings import Effect
from gridconsole.whatif import workload
from tests.accounting.test_reports import load
from tests.tuning import sites
from tests.tuning.sites import crowd, searched, set_up
from tests.whatif.histories import job


def of_kind(findings, kind):
    return next((each for each in findings if each["kind"] == kind), None)


@pytest.mark.parametrize(
    ("kind", "site", "has_it"),
    [
        ("short_queue", sites.short_queue, lambda policy: [it.max_time_s for it in policy.queues] == [None, 120]),
        ("order", sites.short_queue, lambda policy: policy.order == "fair"),
        ("development_limits", sites.development_limits, lambda policy: policy.queues[0].max_time_s <= 600),
        ("default_time", sites.default_time, lambda policy: policy.queues[0].default_time_s <= 600),
        ("shared_nodes", sites.shared_nodes, lambda policy: not policy.queues[0].exclusive),
        ("gpu_reservation", sites.gpu_reservation, lambda policy: policy.reservations[0].cpus_per_gpu < 6),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_kind_is_found_with_its_evidence_and_opens_as_a_draft(admin, bench, kind, site, has_it):
    set_up(admin, bench, site)
    found = searched(admin)
    assert (finding := of_kind(found["recommendations"], kind)), of_kind(found["rejected"], kind)
    assert finding["evidence"] and found["earlier"]["until"] < found["later"]["since"]
    assert finding["effect"]["jobs"] == found["later"]["jobs"] == sites.JOBS // 2
    assert finding["effect"]["aimed_mean_wait_s"]["after"] < 0.9 * finding["effect"]["aimed_mean_wait_s"]["before"]
    assert has_it(files.from_file(admin.rest("GET", f"/searches/{found['search']}/drafts/{kind}").json()["file"]))
    assert finding["title"] in admin.get("/recommendations").text
    assert finding["title"] in admin.get(f"/recommendations/{found['search']}/{kind}").text
    assert PolicyVersion.objects.count() == 1


def test_what_helps_only_the_earlier_jobs_is_not_recommended(admin):
    load(admin, crowd(count=300) + crowd(every_s=10**6, first=300, count=300), cpus=8)
    found = searched(admin, dataset="site")
    assert found["recommendations"] == [] and of_kind(found["rejected"], "short_queue")["verdict"] == "did_not_hold"
    assert admin.rest("GET", f"/searches/{found['search']}/drafts/short_queue").status_code == 404
    assert "did not hold on the later ones" in admin.get("/recommendations?dataset=site").text


def test_the_later_jobs_have_no_say_in_what_is_tried(admin):
    def tried(name, later):
        load(admin, crowd(count=300) + later, name=name, cpus=8)
        found = searched(admin, dataset=name)
        return {it["kind"]: (it["evidence"], it["tried"]) for it in found["recommendations"] + found["rejected"]}

    assert tried("busy", crowd(first=300, count=300)) == tried("quiet", crowd(10**5, first=300, count=300))


def test_too_little_history_is_said_to_be_so(admin):
    assert admin.rest("GET", "/recommendations").status_code == 404
    assert "no finished jobs in pool default" in admin.get("/recommendations").text
    assert "too little history" in searched(admin)["summary"]
    assert "too little history" in admin.get("/recommendations").text


def test_a_search_is_out_of_date_only_once_the_policy_has_been_saved(admin):
    searched(admin)
    assert "has been saved since" not in admin.get("/recommendations").text
    admin.rest("PATCH", "/pools/default/policy", {"order": "easy"})
    assert "has been saved since" in admin.get("/recommendations").text


def test_changes_that_never_reached_the_later_jobs_are_not_said_to_have_failed_there(admin):
    load(admin, crowd(every_s=10**6), cpus=8)
    assert searched(admin, dataset="site")["summary"].endswith("and none was good enough on the earlier jobs.")


def test_a_small_job_that_gives_no_time_is_replayed_in_the_short_queue_that_would_get_it(admin, bench):
    set_up(admin, bench, sites.short_queue)
    store.add(sources.of_pool(bench.pool), [job(9000 + each, 240_000, run_s=30, limit=None) for each in range(4)])
    found = of_kind(searched(admin)["recommendations"], "short_queue")["effect"]
    assert (found["moved"] - found["aimed_jobs"], found["cut_short"], found["lost"]) == (4, 0, 0)


def test_a_default_time_that_jobs_need_is_said_to_be_needed(admin):
    load(admin, [job(each, each * 1000, run_s=900, queue="main") for each in range(400)], cpus=8)
    (why,) = of_kind(searched(admin, dataset="site")["rejected"], "default_time")["evidence"]
    assert why == "The jobs that take the default time of queue main need too much of it to lower it."


def effect(**changes):
    better, same = {"before": 1000, "after": 500}, {"before": 1000, "after": 1000}
    pairs = {name: same for name in Effect.model_fields if name.endswith(("_s", "slowdown"))}
    counts = dict.fromkeys(("jobs_sooner", "jobs_later", "users", "users_losing", "lost", "moved", "cut_short"), 0)
    gains = {"jobs": 500, "aimed_at": "jobs", "aimed_jobs": 99, "aimed_mean_wait_s": better, "periods": [better] * 5}
    return Effect(**pairs | counts | gains | changes, losers=[])


@pytest.mark.parametrize(
    ("changes", "objection"),
    [
        ({"aimed_jobs": 29}, "too few"),
        ({"aimed_mean_wait_s": {"before": 1000, "after": 950}}, "no clear gain"),
        ({"periods": [{"before": 9, "after": 1}] * 2 + [{"before": 9, "after": 9}] * 3}, "luck"),
        ({"lost": 1}, "refused or killed"),
        ({"cut_short": 6}, "would be killed"),
        ({"mean_wait_s": {"before": 1000, "after": 1010}}, "all jobs rises"),
        ({"large_mean_wait_s": {"before": 1000, "after": 1300}}, "largest jobs rises"),
    ],
)
def test_a_gain_must_be_clear_steady_and_not_at_others_cost(changes, objection):
    assert judging.objections(effect()) == []
    (found,) = judging.objections(effect(**changes))
    assert objection in found


def test_operators_search_and_only_admins_draft(admin, operator, alice, bench):
    set_up(admin, bench, sites.shared_nodes)
    assert operator.post("/recommendations", {"jobs": "5"}).status_code == 422
    number = searched(operator)["search"]
    assert "Open as a draft" not in operator.get("/recommendations").text
    answers = [operator.get(f"/recommendations/{number}/shared_nodes"), alice.get("/recommendations")]
    answers += [alice.rest("POST", "/searches", {}), alice.rest("GET", f"/searches/{number}")]
    answers += [operator.rest("PATCH", "/pools/default/self-tuning", {"enabled": True}), alice.get("/self-tuning")]
    assert {each.status_code for each in answers} == {403}


def test_an_array_too_large_to_replay_does_not_stop_a_search_of_the_jobs_after_it(admin, monkeypatch):
    monkeypatch.setattr(workload, "MAX_JOBS", 500)
    array = [job(0, at=-1000, task=index) for index in range(600)]
    load(admin, array + [job(number, at=200 * number) for number in range(1, 401)], cpus=8)
    found = searched(admin, dataset="site", jobs=450)
    assert (found["earlier"]["jobs"], found["later"]["jobs"]) == (200, 200)
