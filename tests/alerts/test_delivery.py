"""Sending through real apprise, to servers on this machine."""

import io
import logging
import subprocess
import sys
from datetime import timedelta

import pytest

from gridconsole.accounts.models import AuditEvent
from gridconsole.alerts import delivery
from gridconsole.alerts.models import Destination
from gridconsole.pools.models import Pool
from tests.receivers import SECRET, Mailbox, Webhook


def add(admin, url, name="ops", **routing):
    response = admin.rest("POST", "/alert-destinations", {"name": name, "url": url, **routing})
    assert response.status_code == 201, response.json()


def test_nodes_lost_together_are_one_message_and_so_is_their_return(rounds, admin, webhook):
    add(admin, webhook.url)
    names = [f"gpu{number:03}" for number in range(1, 501)]
    nodes = rounds.rows(*names)
    for some in (names[:200], names[200:]):
        nodes.filter(name__in=some).update(online=False)
        rounds.run()
    rounds.run(90)
    nodes.update(online=True)
    rounds.run(60)
    assert [(each["title"], each["type"]) for each in webhook.messages] == [
        ("500 nodes lost", "failure"),
        ("Cleared: 500 nodes lost", "success"),
    ]
    assert webhook.messages[0]["message"].splitlines() == [
        "500 nodes lost in pool default: gpu[001-500]",
        "http://127.0.0.1:8000/alerts?pool=%2A",
    ]


def test_a_destination_gets_only_what_it_chose(rounds, admin, webhook):
    other = Pool.objects.create(name="other")
    choices = {
        "critical": {"severity": "critical"},
        "checks": {"kinds": ["check_failing"]},
        "elsewhere": {"pools": ["other"]},
        "paused": {"enabled": False},
    }
    for name, routing in choices.items():
        add(admin, f"{webhook.url}?:to={name}", name, **routing)
    rounds.rows("n1", quarantined=True)
    rounds.rows("n2", failing_check="a: b")
    rounds.rows("n3", pool=other, disk_mb=1000, disk_free_mb=0)
    rounds.run(60)
    assert sorted((each["to"], each["title"]) for each in webhook.messages) == [
        ("checks", "Check failing (n2)"),
        ("critical", "Disk full (n3)"),
        ("critical", "Node quarantined (n1)"),
        ("elsewhere", "Disk full (n3)"),
    ]


def test_a_failure_is_shown_retried_ever_more_slowly_and_holds_up_nobody_else(rounds, admin, webhook):
    with Webhook() as broken:
        broken.status = 500
        add(admin, broken.url, "broken")
        add(admin, webhook.url)
        node, tries = rounds.rows("n1", quarantined=True), []
        rounds.run(100, lambda: tries.append(broken.calls))
        assert [5 * tries.index(count) for count in (1, 2, 3, 4)] == [15, 25, 45, 85]
        assert webhook.titles == ["Node quarantined (n1)"]
        assert "not reaching broken" in admin.get("/alerts").text and "500" in admin.get("/alerts/destinations").text
        node.update(quarantined=False)
        broken.status = 200
        rounds.run(80)
        assert broken.titles == ["Came and went: Node quarantined (n1)"]
        assert "not reaching" not in admin.get("/alerts").text


def test_one_process_has_a_destination_until_its_claim_lapses(rounds, admin, webhook):
    add(admin, webhook.url)
    rounds.rows("n1", quarantined=True)
    rounds.run()
    claims = [delivery.claim_due(rounds.now + timedelta(seconds=seconds)) for seconds in (10, 10, 40, 80)]
    assert list(map(len, claims)) == [1, 0, 0, 1]


def test_what_a_node_says_stays_text(rounds, admin, webhook):
    hostile = "x: @everyone <!channel> <b>hi</b> [a](https://a.example) `c` *d*"
    with Mailbox() as mailbox:
        add(admin, webhook.url)
        add(admin, mailbox.url, "mail")
        rounds.rows("n1", failing_check=hostile)
        rounds.run(50)
    said = webhook.messages[0]["message"].splitlines()[0]
    assert "everyone" in said and not [each for each in ("@", "<", "](", "://", "`", "*") if each in said]
    [mail] = mailbox.mail
    assert mail["Subject"] == "Check failing (n1)" and "/alerts" in mail.get_body().get_content()
    assert "<b>" not in mail.get_body().get_content() and "<b>hi" not in admin.get("/alerts").text


@pytest.fixture
def log(caplog):
    """All that the console's own handler would write, at its most talkative. `caplog` hears more than that."""
    caplog.set_level(logging.DEBUG)
    handler = logging.StreamHandler(io.StringIO())
    logging.root.addHandler(handler)
    yield handler.stream
    logging.root.removeHandler(handler)


def test_a_url_is_never_shown_logged_or_audited(rounds, admin, webhook, log):
    webhook.status = 403
    add(admin, webhook.url)
    rounds.rows("n1", quarantined=True)
    rounds.run(20)
    form = {"name": "ops", "url": webhook.url, "severity": "warning"}
    responses = [
        admin.rest("POST", "/alert-destinations/ops/test"),
        admin.rest("PATCH", "/alert-destinations/ops", {"url": f"{webhook.url}2"}),
        admin.rest("POST", "/alert-destinations", {"name": "bad", "url": f"nothing://{SECRET}"}),
        admin.rest("POST", "/alert-destinations", {"name": "bad", "url": f"slack://{SECRET}"}),
        admin.rest("GET", "/alert-destinations"),
        admin.post("/alerts/add-destination", form),
        admin.post("/alerts/destinations/ops/test", follow=True),
        admin.get("/alerts/destinations/ops"),
    ]
    assert [each.status_code for each in responses] == [200, 200, 422, 422, 200, 422, 200, 200]
    assert not responses[0].json()["delivered"] and "could not be sent to ops" in log.getvalue()
    trail = list(AuditEvent.objects.filter(kind="destination").values_list("action", "detail"))
    assert len(trail) == 4 and SECRET not in f"{[each.text for each in responses]}{log.getvalue()}{trail}"


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        *((f"{scheme}://", "own machine") for scheme in ("dbus", "KDE", "gnome", "macosx", "windows", "syslog")),
        ("fcm://project/device?keyfile={file}", "keys from files"),
        ("mailto://127.0.0.1:{port}?from=a@example.org&PGPprv={file}", "keys from files"),
        ("workflows://127.0.0.1:{port}/workflow/signature?template={file}", "reads a file"),
        ("json://127.0.0.1:{port}?optional=yes", "option optional"),
        ("json://127.0.0.1:{port} syslog://", "one URL"),
        ("file://{file}", "apprise can read"),
    ],
)
def test_a_url_may_not_touch_the_consoles_machine(admin, webhook, tmp_path, url, cause):
    (tmp_path / "private").write_text("{}")
    url = url.format(file=tmp_path / "private", port=webhook.server_port)
    response = admin.rest("POST", "/alert-destinations", {"name": "bad", "url": url})
    assert response.status_code == 422 and cause in response.json()["fields"]["url"]


def test_a_fault_in_one_pool_and_in_another_are_added_up_in_the_title(rounds, admin, webhook):
    add(admin, webhook.url)
    rounds.rows("n1", "n2", quarantined=True)
    rounds.rows("n3", "n4", quarantined=True, pool=Pool.objects.create(name="other"))
    rounds.run(15)
    assert webhook.titles == ["4 nodes quarantined"]


def test_an_admin_adds_tests_changes_and_removes_one_in_the_browser(admin, operator, webhook):
    form = {"name": "ops", "url": webhook.url, "severity": "critical", "kinds": ["node_lost"], "pools": ["default"]}
    admin.post("/alerts/add-destination", form)
    assert "accepted the test" in admin.post("/alerts/destinations/ops/test", follow=True).text
    assert webhook.titles == ["A test from gridconsole"]
    admin.post("/alerts/destinations/ops", {"severity": "warning", "paused": "on"})
    assert Destination.objects.values_list("url", "severity", "kinds", "enabled").get() == (
        webhook.url,
        "warning",
        [],
        False,
    )
    pages = ("add-destination", "destinations", "destinations/ops", "destinations/ops/test", "destinations/ops/remove")
    assert {operator.post(f"/alerts/{page}", form).status_code for page in pages} == {403}
    assert operator.rest("GET", "/alert-destinations").status_code == 403
    admin.post("/alerts/destinations/ops/remove")
    assert not Destination.objects.exists()


def test_one_that_names_a_removed_pool_can_still_be_changed(admin, pool, webhook):
    gone = Pool.objects.create(name="gone")
    add(admin, webhook.url, pools=["gone", "default"])
    gone.delete()
    admin.post("/alerts/destinations/ops", {"severity": "warning", "pools": ["default", "gone"], "paused": "on"})
    assert Destination.objects.values_list("enabled", "pools").get() == (False, ["default", "gone"])
    assert admin.rest("PATCH", "/alert-destinations/ops", {"pools": ["gone", "never"]}).status_code == 422


def test_web_starts_without_apprise():
    code = "import sys, gridconsole.asgi, gridconsole.urls; print('apprise' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
