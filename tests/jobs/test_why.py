"""How explanations and warnings are shown, and to whom. What they say is tested with the scheduler."""

import pytest
from django.db import connection

from gridconsole.jobs.models import Job
from gridconsole.jobs.why_panel import MOST_PLACES_NAMED
from gridconsole.pools.models import Intent
from gridconsole.scheduler.findings import Explanation, Places, Reason

NODES = [f"n{number}" for number in range(3000)]
CLAUSE = 'Secret == "<b>s3cret</b>"'
EXPLANATION = Explanation(
    summary=f"No node has {CLAUSE}. Without it, 2 would do.",
    needs_action=True,
    public_summary="No node meets its requirements.",
    advice="Without it, 2 would do.",
    node_count=3001,
    suited=Places(slots=["slot1@split"]),
    reasons=[
        Reason("limit", "It is at its own limit.", Places(), lasting=False),
        Reason("requirements", CLAUSE, Places(NODES, ["slot2@split"]), lasting=True),
    ],
)


@pytest.fixture
def job_id(alice, monkeypatch):
    job_id = alice.submit()
    monkeypatch.setattr("gridconsole.jobs.advice._Adviser.why", lambda self, job: EXPLANATION)
    return job_id


def test_rest_names_every_place(alice, job_id):
    why = alice.rest("GET", f"/jobs/{job_id}/why").json()
    assert (why["advice"], why["node_count"], why["suited_slots"]) == (EXPLANATION.advice, 3001, ["slot1@split"])
    assert why["reasons"][1] == {
        "kind": "requirements",
        "text": CLAUSE,
        "lasting": True,
        "nodes": NODES,
        "slots": ["slot2@split"],
        "more_nodes": 0,
    }


def test_the_page_counts_every_place_but_links_only_the_first(alice, job_id):
    page = alice.get(f"/jobs/{job_id}").text
    assert "3,000 of 3,001 nodes and 1 slot" in page and "And 2,941 more" in page
    assert page.count('href="/nodes/n') == MOST_PLACES_NAMED and 'href="/nodes/split">slot1@split' in page
    assert f"<strong>{EXPLANATION.advice}</strong>" in page and "<b>" not in page


def test_lists_give_a_sentence_to_waiting_jobs_only(alice, job_id):
    Job.objects.filter(id=alice.submit()).update(queued=0, completed=1, state="completed")
    assert [job["why"] for job in alice.rest("GET", "/jobs").json()["items"]] == [None, EXPLANATION.summary]
    page = alice.get("/jobs").text
    assert page.count("needs-action") == 1 and "&lt;b&gt;s3cret" in page and "<b>" not in page
    assert 'class="why' not in alice.get("/jobs?state=completed").text


@pytest.mark.parametrize("path", ["/jobs?scope=all", "/jobs/{}", "/api/v1/jobs", "/api/v1/jobs/{}/why"])
def test_others_get_only_the_public_sentence(bob, operator, job_id, path):
    seen = bob.get(path.format(job_id)).text
    assert EXPLANATION.public_summary in seen and not any(text in seen for text in ("s3cret", "would do", "split"))
    assert "s3cret" in operator.get(path.format(job_id)).text


def test_warnings_are_worked_out_after_the_commit_and_shown(alice, monkeypatch):
    depth = len(connection.atomic_blocks)

    def warnings(job):
        assert len(connection.atomic_blocks) == depth and Intent.objects.filter(job_id=job.id).exists()
        return ["Mind the <gap>."]

    for module in ("api", "views"):
        monkeypatch.setattr(f"gridconsole.jobs.{module}.submission_warnings", warnings)
    assert alice.rest("POST", "/jobs", {"command": ["true"]}).json()["warnings"] == ["Mind the <gap>."]
    assert "Mind the &lt;gap&gt;." in alice.post("/submit", {"command": "true"}, follow=True).text
