import math
from datetime import timedelta

import pytest
from django.template.loader import render_to_string
from django.test import RequestFactory
from django.utils import timezone

from gridconsole.accounts.models import AuditEvent
from gridconsole.ledger import chores, sources
from gridconsole.ledger.models import Chore, Source
from gridconsole.ui.refusals import Refusal


@pytest.fixture
def site(pool):
    return Source.objects.create(dataset="site")


@pytest.fixture
def run(site, monkeypatch):
    def run(work):
        monkeypatch.setitem(chores.WORK, "study", work)
        chore = chores.start("study", site, None, {"depth": 2})
        chores.run_waiting()
        return Chore.objects.filter(id=chore.id).first()

    return run


def abandoned(site, **fields):
    seen_at = timezone.now() - chores.PRESUMED_DEAD - timedelta(seconds=1)
    fields = {"state": "running", "lane": 0, "tries": 1, "seen_at": seen_at} | fields
    return Chore.objects.create(kind="study", source=site, **fields)


def test_a_result_is_served_with_what_was_asked(run, operator):
    chore = run(lambda chore, progress: {"found": chore.request["depth"] + 1})
    wanted = {"state": "completed", "progress": 1, "result": {"found": 3}, "dataset": "site", "pool": None}
    assert operator.rest("GET", f"/chores/{chore.id}").json().items() >= wanted.items()


def test_a_refusal_is_told_and_an_error_is_only_logged(run, caplog):
    def refuse(chore, progress):
        raise Refusal("Too few jobs.")

    assert run(refuse).problem == "Too few jobs."
    broken = run(lambda chore, progress: {}["secret"])
    assert (broken.state, "secret" in broken.problem, "secret" in caplog.text) == ("failed", False, True)


def test_progress_that_cannot_be_stored_is_made_so(run):
    def work(chore, progress):
        progress(math.nan, "a\0b" * 200)
        return Chore.objects.values("progress", "step").get()

    seen = run(work).result
    assert (seen["progress"], len(seen["step"]), "\0" in seen["step"]) == (0, 200, False)


def test_cancelling_stops_the_work_and_is_audited_once(run, operator):
    def work(chore, progress):
        for _ in range(2):
            assert operator.rest("POST", f"/chores/{chore.id}/cancel").json()["state"] == "cancelled"
        progress(0.5)
        pytest.fail("It went on.")

    chore = run(work)
    assert (chore.state, chore.result, chore.lane) == ("cancelled", None, None)
    assert AuditEvent.objects.filter(action="cancelled", kind="study").count() == 1


def test_deleting_its_source_stops_it_quietly(run, caplog):
    assert run(lambda chore, progress: chore.source.delete() and progress(0.1)) is None
    assert not caplog.text


def test_a_dead_workers_chore_is_run_again_but_not_for_ever(site, run):
    again, hopeless = abandoned(site), abandoned(site, lane=1, tries=chores.MOST_TRIES)
    run(lambda chore, progress: {"try": chore.tries})
    assert Chore.objects.get(id=again.id).result == {"try": 2}
    assert "stopped 3 times" in Chore.objects.get(id=hopeless.id).problem


def test_only_so_many_run_at_once(site, run):
    for lane in range(chores.LANES):
        abandoned(site, lane=lane, seen_at=timezone.now())
    assert run(lambda chore, progress: {}).state == "queued"


def test_a_user_may_queue_only_so_many(site, operator, monkeypatch):
    monkeypatch.setattr(chores, "MAX_QUEUED_PER_USER", 1)
    chores.start("study", site, operator.user, {})
    with pytest.raises(Refusal, match="waiting"):
        chores.start("study", site, operator.user, {})


def test_a_plain_user_sees_only_their_own_and_none_of_a_dataset(site, pool, alice, operator):
    native = sources.of_pool(pool)
    for source, owner, status in ((native, alice.user, 200), (site, alice.user, 404), (native, operator.user, 404)):
        path = f"/chores/{chores.start('study', source, owner, {}).id}"
        answers = alice.rest("GET", path), alice.get(f"{path}/progress"), alice.rest("POST", f"{path}/cancel")
        assert [each.status_code for each in answers] == [status] * 3
    assert Chore.objects.filter(state="cancelled").count() == 1
    assert operator.rest("GET", f"/chores/{10**30}").status_code == 404


def test_the_newest_of_each_kind_and_owner_are_kept(site, operator, monkeypatch):
    monkeypatch.setattr(chores, "KEPT", 2)
    waiting, rare = chores.start("study", site, None, {}), chores.cancel(chores.start("study", site, operator.user, {}))
    many = [chores.cancel(chores.start("study", site, None, {})) for _ in range(5)]
    chores.prune()
    assert set(Chore.objects.all()) == {waiting, rare, *many[-2:]}


@pytest.mark.parametrize(("back", "goes_to"), [("/what-if?x=1", "/what-if?x=1"), ("//example.org", "/"), ("jobs", "/")])
def test_the_cancel_button_goes_back_only_to_the_console(site, operator, back, goes_to):
    chore = chores.start("study", site, None, {})
    shown = render_to_string("ledger/chore.html", {"chore": chore, "request": RequestFactory().get("/")})
    assert "Waiting for a worker" in shown and f"/chores/{chore.id}/cancel" in shown
    assert operator.post(f"/chores/{chore.id}/cancel", {"next": back}).url == goes_to
    assert operator.get(f"/chores/{chore.id}/progress").json()["is_over"]
