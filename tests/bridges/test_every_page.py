"""No page, route or periodic task trips over a bridged pool, in which a job may have no owner."""

import re

import pytest
from django.urls import get_resolver
from django.utils import timezone
from django.utils.module_loading import import_string

from gridconsole import bridge_protocol as wire
from gridconsole.alerts import evaluation
from gridconsole.bridges import output
from gridconsole.celery import app
from gridconsole.formats.accounting.records import Outcome, Record
from gridconsole.jobs.models import Job
from gridconsole.reports import samples
from tests.bridges.scripted import QUEUE, T0, ended, news, node, ok, queued, running

MARKUP = "<img src=x onerror=alert(1)>"
NOT_PAGES = re.compile(r"^(\^|agent/|install/|logout|sign-in|set-password|healthz|api/v1/(docs|openapi|$))")
VARIES_BY_ROLE = re.compile(
    r"(/api/v1)?/(\?|jobs|nodes/|gpus|map|dashboard|alerts|pools/\w+/bridge|policy\?|reports\?)"
)


@pytest.fixture
def busy(slurm, htcondor, alice, admin, monkeypatch):
    monkeypatch.setattr(output, "_FIRST_GLANCE_S", 0)
    finding = wire.Finding("requirements", f"Its Requirements need {MARKUP}", True, 70, ("h1", "n1", "unknown"))
    why = wire.Diagnosis(MARKUP, True, "It waits.", 70, finding, (finding,))
    for bridge, (first, second) in ((slurm, ("n1", "n2")), (htcondor, ("h1", "h2"))):
        held, lost = wire.Tasks("6", "held", MARKUP), wire.Tasks("7", "failed", "It vanished.")
        mixed = running(0, on=[first]), ended(1, on=[first]), ended(2, 3, on=["gone"]), queued("8-5000"), held, lost
        times = {"submitted": T0, "started": T0 + 10, "ended": T0 + 70, "run_s": 60}
        bridge.lists(
            news(1, *mixed, name=MARKUP, why="w", queue="main", max_running=2, requirements="not ( an expression"),
            news(2, running(on=[first, second], gpus=1), nodes=2, gpus=1, queue="unheard-of", time_limit_s=60),
            news(3, ended(code=3, on=[first]), command=MARKUP),
            news(4, wire.Tasks("0", "blocked"), why="w", queue="main,short", gpus=1, gpu_model="a100"),
            news(5, running(on=[first], gpus=1), account="ali", gpus=1),
            diagnoses=[("w", why)],
            records=[Record("3", outcome=Outcome.FAILED, cpus=1, user="stranger", queue="main", **times)],
        )
        bridge.has(node(f"{first}|\N{GRINNING FACE}", draining=True, reason=MARKUP), unlisted_nodes=[second])
        bridge.report(wire.NODES, checks=[wire.SetupCheck("Drain nodes", False, MARKUP)])
        bridge.poll("other schedd", problem=MARKUP)
        alice.submit(pool=bridge.pool)
    ok(admin.rest("POST", "/bookings", {"user": "alice", "nodes": ["n1"], "duration_s": 3600}))
    samples.take_samples(timezone.now())
    evaluation.evaluate(timezone.now())


def routes(patterns, prefix=""):
    for each in patterns:
        if hasattr(each, "url_patterns"):
            yield from routes(each.url_patterns, prefix + str(each.pattern))
        elif not NOT_PAGES.match(route := prefix + str(each.pattern)):
            yield route


def addresses():
    """Each route that can be filled in, and the lists by their filters."""
    jobs, pools = Job.objects.filter(pool__name="cluster", outside_id__in=["1", "2", "3"]), ["cluster", "flock"]
    choices = {
        "<int:job_id>": sorted(jobs.values_list("id", flat=True)),
        "<int:index>": [0],
        "<int:number>": [1],
        "<stream>": ["stdout"],
        "<pool>": pools[:1],
        "pools/<name>": [f"pools/{each}" for each in pools],
        "nodes/<name>": ["nodes/n1", "nodes/h1", "nodes/gone"],
        "gpus/<name>/<path:gpu>": ["gpus/n1/0"],
    }
    for route in dict.fromkeys(routes(get_resolver().url_patterns)):
        filled = [f"/{route}"]
        for mark, values in choices.items():
            filled = [each.replace(mark, str(it)) for each in filled for it in values] if mark in route else filled
        yield from (f"{each}?pool=cluster" for each in filled if "<" not in each)
    yield from (f"/{each}?pool=flock" for each in ("", "jobs", "nodes", "policy", "map", "submit", "bookings"))
    yield from (f"/jobs?{each}" for each in ("q=stranger", "owner=stranger", "sort=owner", "node=n1&was=running"))
    yield from ("/dashboard", "/jump?q=stranger", "/gpus?owner=stranger", "/reports/csv?table=usage-by-user")
    yield from (
        f"/jobs/{each}" for each in Job.objects.exclude(outside_id__in=["1", "2", "3"]).values_list("id", flat=True)
    )


@pytest.mark.filterwarnings("ignore:StreamingHttpResponse must consume")
@pytest.mark.slow
def test_every_page_and_route_answers_each_role(busy, admin, operator, alice):
    faults = {}

    def visit(person, address):
        try:
            is_rest = address.startswith("/api/v1/")
            response = person.rest("GET", address.removeprefix("/api/v1")) if is_rest else person.get(address)
            text = b"".join(response).decode(errors="replace")
        except Exception as error:
            faults[person.user.role, address] = repr(error)
            return False
        if response.status_code >= 500 or ("html" in response.get("Content-Type", "") and MARKUP in text):
            faults[person.user.role, address] = response.status_code
        return response.status_code == 200

    answered = [each for each in addresses() if visit(admin, each)]
    for address in filter(VARIES_BY_ROLE.match, answered):
        visit(alice, address)
        if not address.startswith("/api/"):
            visit(operator, address)
    assert faults == {}
    assert len(answered) > 150 and "/reports/csv?table=usage-by-user" in answered


def test_periodic_tasks_leave_mirrored_jobs_as_they_are(busy, slurm, later):
    before = list(Job.objects.values_list("id", "pool", "state", "queued", "running"))
    later(minutes=20)
    for entry in app.conf.beat_schedule.values():
        if "args" not in entry:
            import_string(entry["task"])()
    assert list(Job.objects.values_list("id", "pool", "state", "queued", "running")) == before
    assert slurm.hello().unfinished[QUEUE]["1"] == "0,6,8-5000"


def test_the_list_of_every_pools_jobs_offers_its_bulk_actions(slurm, admin):
    admin.submit(pool="default")
    assert b'name="action" value="cancel"' in admin.get("/jobs?pool=*").content
