"""Groups and the power budget, through pages and REST."""

import pytest

from gridconsole.accounts.models import AuditEvent
from gridconsole.elastic.models import Group
from gridconsole.jobs.models import Job
from gridconsole.pools.models import Node

GROUPS = "/pools/default/elastic-groups"
NEW = {"name": "new", "provisioner": "cloud", "nodes": "n[1-2]", "cpus": 1, "memory_mb": "1G"}


@pytest.mark.parametrize(
    ("fields", "detail"),
    [
        (
            {"provisioner": "rm"},
            "provisioner: the configuration file has no usable one named 'rm' (provisioners: cloud)",
        ),
        ({"start": ["rm"]}, "start: is not a known field"),
        ({"name": "cpu"}, "name: pool default already has an elastic group named 'cpu'"),
        ({"nodes": "c[4-5]"}, "nodes: c4 is in another elastic group"),
        ({"nodes": "host"}, "nodes: host is the console's own machine"),
        ({"nodes": "n[1-6000]"}, "nodes: must name from 1 to 5,000 nodes"),
        ({"nodes": "-rf"}, "nodes: '-rf' must be 1 to 100 letters"),
        ({"least": 2, "most": 1}, "least: must not be above the most, 1"),
        ({"least": 3}, "least: must not be above the number of nodes named, 2"),
        ({"cpus": None}, "cpus: is required, since n[1-2] have never joined"),
        ({"cooldown_s": "5"}, "cooldown_s: '5' needs a unit"),
    ],
    ids=str,
)
def test_a_bad_group_is_refused_whole(site, admin, fields, detail):
    site.own_machine("host", is_console_host=True)
    site.group()
    assert admin.rest("POST", GROUPS, NEW | fields).json()["detail"].startswith(detail)
    assert (Group.objects.count(), Node.objects.count()) == (1, 5)


@pytest.mark.parametrize(
    ("call", "page", "least"),
    [
        (("POST", GROUPS, NEW), "/pools/default/add-elastic-group", "admin"),
        (("PATCH", f"{GROUPS}/cpu", {"most": 1}), f"{GROUPS}/cpu", "admin"),
        (("PUT", "/pools/default/power", {"budget_w": 5}), "/pools/default/power", "admin"),
        (("DELETE", f"{GROUPS}/cpu"), f"{GROUPS}/cpu/remove", "admin"),
        (("POST", f"{GROUPS}/cpu/pause"), f"{GROUPS}/cpu/pause", "operator"),
        (("POST", f"{GROUPS}/cpu/try-again"), f"{GROUPS}/cpu/try-again", "operator"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_pages_and_rest_refuse_the_same_people(site, alice, operator, admin, call, page, least):
    site.group(least=1)
    site.scale()
    for person, may in ((alice, False), (operator, least == "operator"), (admin, True)):
        statuses = person.post(page).status_code, person.rest(*call).status_code
        assert (statuses[0] != 403 and statuses[1] < 300) if may else statuses == (403, 403)


def test_only_operators_see_what_commands_printed(site, alice, operator):
    site.group(least=1)
    site.scale()
    assert "start of c1" in operator.get("/pools/default").text
    page = alice.get("/pools/default").text
    assert "to keep at least 1 running" in page and "start of c1" not in page and "./provision" not in page
    assert alice.rest("GET", "/pools/default/command-runs").status_code == 403


def test_the_form_makes_and_edits_a_group_and_keeps_nodes_own_labels(site, admin):
    typed = {**NEW, "most": "1", "gpus": "2", "gpu_capability": "8.0", "labels": 'Site = "a"\nOld = 1'}
    assert admin.post("/pools/default/add-elastic-group", typed).status_code == 302
    admin.rest("POST", "/node-actions/label", {"nodes": "n2", "labels": {"Mine": "1"}})
    form = admin.get(f"{GROUPS}/new").context["form"]
    typed = {name: "" if (value := form[name].value()) is None else value for name in form.fields}
    assert "Needs a unit" in admin.post(f"{GROUPS}/new", typed | {"idle_s": "5"}).text.replace("needs", "Needs")
    assert (
        admin.post(f"{GROUPS}/new", typed | {"nodes": "n[2-3]", "most": "", "labels": 'Site = "b"'}).status_code == 302
    )
    site.scale()
    group = site.call("GET", "/new")
    assert (group["nodes"], group["most"], group["memory_mb"], group["gpus"]) == ("n[2-3]", None, 1024, 2)
    assert dict(Node.objects.values_list("name", "labels")) == {
        "n2": {"Mine": "1", "Site": '"b"'},
        "n3": {"Site": '"b"'},
    }
    assert "most = none" in AuditEvent.objects.get(kind="elastic group", action="changed").detail


def test_a_group_can_be_forgotten_while_its_stop_command_fails(site):
    site.group(least=1)
    site.scale()
    site.boot("c1")
    (site.folder / "refuse-stop").touch()
    site.call("DELETE", "/cpu")
    site.scale()
    assert "Forget it now" in site.admin.get("/pools/default").text
    assert site.call("DELETE", "/cpu?at_once=true") == 204
    assert Node.objects.get().accepting


def test_the_budget_form_reaches_the_controller(site, admin, alice):
    site.own_machine("known", cpus=4, idle_power_w=100, busy_power_w=500)
    site.own_machine("unknown", draining=True)
    assert "Must be at least 1" in admin.post("/pools/default/power", {"budget_w": "0"}).text
    admin.post("/pools/default/power", {"budget_w": "300"})
    job = alice.submit(task_count=4)
    site.scale()
    assert Job.objects.get(id=job).running == 2
    page = admin.get("/pools/default").text
    assert "It is at its budget" in page and "/node-actions/power?nodes=unknown" in page
    admin.post("/pools/default/power", {"budget_w": ""})
    site.scale()
    assert Job.objects.get(id=job).running == 4


def test_a_pools_page_leaves_out_the_cores_of_nodes_that_are_only_monitored(alice, pool):
    for name, is_monitor in (("worker", False), ("server", True)):
        Node.objects.create(name=name, pool=pool, credential_digest=name, online=True, cpus=8, monitor_only=is_monitor)
    assert "<small>of 8 online</small>" in alice.get("/pools/default").text
