"""Replays as they are asked for: over REST and from pages."""

import json

import pytest
from click.testing import CliRunner

from gridconsole.client.commands.replays import replay as replay_command
from gridconsole.ledger import chores, sources, store, tasks
from gridconsole.ledger.models import Chore
from gridconsole.policy.models import PolicyVersion
from gridconsole.whatif import services, study
from gridconsole.whatif import tasks as registering  # noqa: F401
from tests.accounting.test_reports import cells, load
from tests.ledger.test_importing import imported, shared
from tests.whatif.histories import job

# On two cores, bo's job really waited for ada's.
PAIR = [job(1, cpus=2, queue="main"), job(2, at=10, run_s=50, waited=90, limit=60, user="bo", queue="main")]


def replayed(person, **wanted):
    answer = person.rest("POST", "/replays", {"dataset": "site"} | wanted)
    assert answer.status_code == 202, answer.json()
    tasks.run_chores()
    found = person.rest("GET", f"/replays/{answer.json()['id']}").json()
    assert person.get(f"/what-if/{found['id']}").status_code == 200
    return found["result"] or found


def pairs(waited):
    return [
        each
        for at in range(0, 200_000, 10_000)
        for each in (job(at, at, 1000, 2), job(at + 1, at + 10, waited=waited, user="bo"))
    ]


def test_more_cores_show_who_gains(operator):
    load(operator, PAIR, cpus=2)
    got = replayed(operator, cpus=3)
    assert [got[side]["mean_wait_s"] for side in ("real", "current", "draft")] == [45, 45, 0]
    assert (got["headline"]["verdict"], got["headline"]["drafted"]) == ("better", "3 cores")
    assert (cells(got["tables"]["gains"], "name", "saved_s"), got["tables"]["losses"]) == ([("bo", 90)], [])
    assert cells(got["tables"]["by-size"], "name", "current_mean_wait_s") == [("1 core", 90), ("2 to 4", 0)]
    assert cells(got["tables"]["by-queue"], "name", "change") == [("main", -1)]


def test_a_draft_that_turns_jobs_away_is_never_better_and_names_them(operator):
    load(operator, PAIR, cpus=2)
    got = replayed(operator, policy={"queues": [{"name": "main", "max_cpus": 1}]})
    assert got["headline"]["verdict"] == "refuses" and "gains nothing beyond that" in got["headline"]["summary"]
    assert cells(got["tables"]["refused-jobs"], "job", "user", "reason") == [("1", "ada", "core limit")]
    assert cells(got["tables"]["losses"], "name", "refused") == [("ada", 1)]
    table = operator.rest("GET", f"/replays/{Chore.objects.first().id}/tables/refused-jobs")
    assert table.text.splitlines()[1].startswith("1,ada,main,")


@pytest.mark.parametrize(("waited", "trust"), [(990, "close"), (1500, "rough"), (9000, "far")])
def test_trust_follows_how_near_the_replay_is_to_real_waits(operator, waited, trust):
    load(operator, pairs(waited), cpus=2)
    assert replayed(operator)["headline"]["trust"] == trust


def test_a_pools_jobs_are_replayed_on_its_nodes_and_nothing_real_changes(admin, bench, pool):
    bench.node(cpus=2)
    store.add(sources.of_pool(pool), PAIR)
    got = replayed(admin, dataset="", pool="default", add_nodes=[{"count": 1, "cpus": 1}], file='order = "fcfs"')
    assert (got["current"]["max_wait_s"], got["draft"]["max_wait_s"], got["draft_policy"]["order"]) == (90, 0, "fcfs")
    assert got["headline"]["trust"] == "unknown" and PolicyVersion.objects.count() == 0


def test_a_period_begins_with_the_jobs_that_were_then_running(operator):
    load(operator, PAIR, cpus=2)
    got = replayed(operator, since="2026-01-01T00:00:05")["current"]
    assert (got["jobs"], got["mean_wait_s"]) == (1, 90)
    assert "No job of dataset site was submitted" in replayed(operator, since="2027-01-01")["problem"]


@pytest.mark.parametrize(
    "draft", [{"cpus": 1}, {"policy": {"queues": [{"name": "main", "max_time_s": 60}]}}], ids=["too wide", "too long"]
)
def test_turning_away_a_job_from_before_the_period_is_no_gain(operator, draft):
    load(operator, PAIR, cpus=2)
    got = replayed(operator, since="2026-01-01T00:00:05", **draft)
    assert [got["compared"][side]["mean_wait_s"] for side in ("current", "same_work", "draft")] == [90, 0, 0]
    assert got["headline"]["verdict"] == "refuses"
    assert got["headline"]["summary"].startswith("The draft refuses or cuts short 1 job from before the period began.")


def test_a_draft_with_fewer_queues_is_told_that_this_alone_moves_waits(operator):
    load(operator, [*PAIR, job(3, at=20, queue="other")], cpus=2)
    told = ["fewer queues" in " ".join(replayed(operator, base=base)["caveats"]) for base in ("current", "default")]
    assert told == [False, True]


def test_it_shows_progress_and_stops_when_it_is_cancelled(operator, monkeypatch):
    load(operator, pairs(990), cpus=2)
    monkeypatch.setattr(chores, "_REPORT_EVERY_S", 0)
    seen = []

    def run(chore, progress):
        def tell(done, step):
            progress(done, step)
            seen.append(operator.rest("GET", f"/replays/{chore.id}").json()["progress"])
            if done > 0.2:
                operator.rest("POST", f"/chores/{chore.id}/cancel")

        return study.run(chore, tell)

    monkeypatch.setitem(chores.WORK, services.REPLAY, run)
    assert replayed(operator, cpus=9)["state"] == "cancelled"
    assert seen == sorted(seen) and 0.2 < seen[-1] < 0.25


@pytest.mark.parametrize(
    "wanted",
    [
        {"pool": "default"},
        {"cpus": 0},
        {"gpus": 1},
        {"file": "order = "},
        {"policy": {"start": "1 +"}},
        {"since": "2026-02-01", "until": "2026-01-01"},
        {"nodes": [{"count": 20_000, "cpus": 1}] * 2},
    ],
)
def test_a_bad_request_is_refused_at_once(operator, wanted):
    load(operator, PAIR)
    assert operator.rest("POST", "/replays", {"dataset": "site"} | wanted).status_code == 422


def test_the_form_starts_one_and_offers_it_again(operator):
    load(operator, PAIR, cpus=2)
    form = {"history": "dataset=site", "order": "fcfs", "hardware": "nodes", "groups.1.count": "2"}
    assert operator.post("/what-if", form).context["form"].errors == {"groups.1.cpus": ["Is required."]}
    address = operator.post("/what-if", form | {"groups.1.cpus": "4"}).url
    tasks.run_chores()
    assert "2 nodes of 4 cores" in operator.get(address).text
    again = operator.get(f"/what-if?again={address.rpartition('/')[2]}").context["form"].initial
    assert (again["order"], again["groups.0.cpus"]) == ("fcfs", 4)


def test_a_plain_user_may_neither_start_nor_see_one(operator, alice):
    load(operator, PAIR)
    replayed(operator)
    number = Chore.objects.first().id
    answers = [alice.get("/what-if"), alice.get(f"/what-if/{number}"), alice.rest("GET", f"/replays/{number}")]
    answers += [alice.rest("POST", "/replays", {"pool": "default"}), operator.get(f"/what-if/{number}/edit")]
    assert {each.status_code for each in answers} == {403}


def test_a_real_trace_gives_an_independent_simulators_figures(operator):
    want = json.loads(shared("traces/KTH-SP2-1996-2.1-cln.want.json"))["simulation"]["easy"]
    imported(operator, shared("traces/KTH-SP2-1996-2.1-cln.swf.gz"))
    got = replayed(operator, cpus=100)["draft"]
    ours = [got[key] for key in ("jobs", "mean_wait_s", "p90_wait_s", "max_wait_s", "mean_bounded_slowdown")]
    assert ours == pytest.approx([want[key] for key in ("jobs", "mean_wait", "p90_wait", "max_wait", "avg_bsld")], 1e-5)


def test_a_policy_file_that_is_not_utf8_is_refused_with_its_line():
    done = CliRunner().invoke(replay_command, ["--dataset", "site", "--policy", "-"], input=b"\n# caf\xe9")
    assert done.exit_code == 1 and "line 2 is not UTF-8" in done.stderr


def test_a_machine_too_large_to_replay_leaves_the_form_for_the_other_histories(operator):
    load(operator, PAIR, cpus=50_000, gpus=5000)
    for page in (operator.get("/what-if"), operator.post("/what-if", {"history": "dataset=site", "hardware": "cpus"})):
        assert "Jobs of" in page.text and "at most 4,096 GPUs" in page.text
