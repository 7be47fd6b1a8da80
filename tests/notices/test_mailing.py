"""Mail, sent to a real server on this machine."""

from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from gridconsole.alerts import transport
from gridconsole.notices import announcing, mailing
from gridconsole.notices.models import Notice
from gridconsole.notices.tasks import remove_old_notices
from gridconsole.protocol import Outcome


def choose(person, **fields):
    response = person.rest("PATCH", "/notice-settings", {"address": f"{person.user}@example.org", **fields})
    assert response.status_code == 200, response.json()


def send_after(seconds):
    announcing.announce()
    mailing.send_due(timezone.now() + timedelta(seconds=seconds))


def mail_states():
    return list(Notice.objects.order_by("job_id").values_list("mail", flat=True))


def test_one_end_is_one_plain_mail_to_its_owner_alone(bench, node, alice, bob, mailbox):
    choose(alice)
    job = alice.submit(name="<b>étape</b> Bcc: x@example.org")
    bob.submit()
    bench.run_to_the_end(Outcome.FAILED, 3)
    for seconds in (20, 20, 1000):
        send_after(seconds)
    [mail] = mailbox.mail
    assert mailbox.recipients == ["alice@example.org"] and mail.get_content_type() == "text/plain"
    assert mail["Subject"] == f"Job {job} (<b>étape</b> Bcc: x@example.org) failed"
    assert "It failed on n1. Exited with code 3." in mail.get_content() and f"/jobs/{job}" in mail.get_content()
    assert mail_states() == ["sent", "unwanted"]


def test_a_burst_is_one_mail_with_failures_first_and_the_next_waits_its_turn(bench, node, alice, mailbox):
    choose(alice)
    for _ in range(29):
        alice.submit()
    bench.run_to_the_end()
    send_after(0)
    failed = alice.submit()
    bench.run_to_the_end(Outcome.FAILED, 1)
    send_after(20)
    [mail] = mailbox.mail
    assert mail["Subject"] == "30 jobs ended: 1 failed, 29 completed"
    assert mail.get_content().startswith(f"Job {failed} failed") and "And 10 more." in mail.get_content()
    late = alice.submit()
    bench.run_to_the_end()
    send_after(200)
    assert len(mailbox.mail) == 1
    send_after(330)
    assert mailbox.mail[1]["Subject"] == f"Job {late} completed"


def test_ends_that_never_pause_are_mailed_all_the_same(bench, node, alice, mailbox):
    choose(alice)
    first, _ = alice.submit(), alice.submit()
    bench.run_to_the_end()
    announcing.announce()
    Notice.objects.filter(job=first).update(made_at=F("made_at") - timedelta(seconds=61))
    send_after(0)
    assert [each["Subject"] for each in mailbox.mail] == ["2 jobs ended: 2 completed"]


def test_a_job_that_says_what_it_wants_overrides_its_owners_choice(bench, node, alice, bob, mailbox):
    choose(alice, mail_on=["failed"])
    choose(bob, mail_on=["completed"])
    alice.submit(), alice.submit(notify=["completed"]), bob.submit(), bob.submit(notify=[])
    bench.run_to_the_end()
    send_after(20)
    assert mail_states() == ["unwanted", "sent", "sent", "unwanted"]


def test_mail_that_was_asked_for_and_cannot_be_sent_says_so(bench, node, alice):
    alice.submit(notify=["completed"])
    bench.run_to_the_end()
    send_after(20)
    assert mail_states() == ["unsent"] and "not sent" in alice.get("/notices").text
    assert "no mail server" in alice.get("/notices/settings").text
    assert "GRIDCONSOLE_MAIL_URL" in alice.rest("POST", "/notice-settings/test").json()["detail"]


def test_a_refused_mail_is_shown_and_retried_and_holds_up_nobody_else(bench, node, alice, bob, mailbox):
    choose(alice), choose(bob)
    mailbox.refused.add("alice@example.org")
    alice.submit(), bob.submit()
    bench.run_to_the_end()
    send_after(20)
    assert mail_states() == ["waiting", "sent"] and "Mail is not reaching" in alice.get("/notices").text
    mailbox.refused.clear()
    send_after(40)
    assert mail_states() == ["waiting", "sent"]
    send_after(60)
    assert mail_states() == ["sent", "sent"] and alice.rest("GET", "/notice-settings").json()["error"] == ""


def test_mail_is_given_up_after_a_day_or_when_the_address_goes(bench, node, alice, bob, mailbox):
    choose(alice), choose(bob)
    old, _ = alice.submit(), bob.submit()
    bench.run_to_the_end()
    announcing.announce()
    Notice.objects.filter(job=old).update(made_at=F("made_at") - timedelta(hours=25))
    remove_old_notices()
    choose(bob, address="")
    send_after(20)
    assert mail_states() == ["unsent", "unsent"] and not mailbox.mail


def test_a_worker_that_dies_holds_its_claim_only_for_a_while(bench, node, alice, mailbox, monkeypatch):
    def die(*_, **__):
        raise SystemExit

    choose(alice)
    alice.submit()
    bench.run_to_the_end()
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(transport, "send", die)
        send_after(20)
    send_after(30)
    assert not mailbox.mail
    send_after(90)
    assert len(mailbox.mail) == 1


@pytest.mark.parametrize(
    "address",
    [
        "ada",
        "o'neil@b.org",
        "a@b.org, c@d.org",
        "a@b.org\nBcc: c@d.org",
        "Ada <a@b.org>",
        "é@b.org",
        "a" * 250 + "@b.org",
        7,
    ],
)
def test_an_address_is_one_plain_address(alice, address):
    response = alice.rest("PATCH", "/notice-settings", {"address": address})
    assert response.status_code == 422 and response.json()["detail"].startswith("address: must be")


@pytest.mark.parametrize("address", ["ada+grid@example.org", "root@localhost", "a_b.c-d@x-y.example.org"])
def test_the_form_saves_and_sends_a_test_but_not_two_in_a_row(alice, mailbox, address):
    page = alice.post("/notices/settings", {"address": f" {address} ", "mail_on": "failed", "test": "1"}, follow=True)
    assert "a test was sent" in page.text and mailbox.recipients == [address]
    found = alice.rest("GET", "/notice-settings").json()
    assert (found["address"], found["mail_on"], found["unread_on"]) == (address, ["failed"], [])
    assert alice.rest("POST", "/notice-settings/test").status_code == 429


def test_a_url_that_is_not_a_mail_servers_is_not_used(alice, mailbox, settings):
    settings.MAIL_URL = mailbox.url.replace("mailto", "json")
    choose(alice)
    error = alice.rest("POST", "/notice-settings/test").json()["error"]
    assert error == "Its URL must start with mailto:// or mailtos://."
