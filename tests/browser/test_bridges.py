"""Real Slurm and real HTCondor, from the pages."""

import pytest
from playwright.sync_api import expect

from tests.browser.test_policy import press, save
from tests.peers import ACCOUNTS, Bridged, Peer
from tests.rig import Console, until

pytestmark = pytest.mark.takes("peers")
ACCOUNT = ACCOUNTS[0]
OUTSIDE = {
    "slurm": (["sbatch", "--mem=10", "--hold", "--job-name=<b>outside</b>"], b"#!/bin/sh\nsleep 300\n"),
    "htcondor": (
        ["condor_submit", "-"],
        b"executable = /bin/sleep\narguments = 300\nbatch_name = <b>outside</b>\nhold = true\nqueue\n",
    ),
}
STATE = {"slurm": ["squeue", "-h", "-o", "%r"], "htcondor": ["condor_q", "-allusers", "-af", "JobStatus"]}
HELD = {"slurm": "JobHeldUser", "htcondor": "5"}
NODE_STATE = {"slurm": ["sinfo", "-h", "-n", "node1", "-o", "%T"], "htcondor": ["condor_status", "-af", "State"]}


@pytest.fixture(scope="module")
def console():
    with Console("--no-agent") as console:
        console.admin.change_user("admin", unix_account=ACCOUNT)
        yield console
        assert "Traceback" not in console.logs


@pytest.fixture(scope="module")
def signed_in(browser, console):
    with browser.new_context() as context:
        context.new_page().goto(console.sign_in_link)
        return context.storage_state()


@pytest.fixture(scope="module", params=["slurm", "htcondor"])
def site(request, need_peer, console):
    need_peer(request.param)
    with Peer(request.param) as peer:
        bridged = Bridged(console, peer, request.param)
        bridged.start_with_control()
        yield bridged
        bridged.stop()


def submit(page, site, command, **fields):
    page.goto(f"/jobs?pool={site.pool}")
    page.get_by_role("link", name="Submit a job").first.click()
    page.get_by_label("Command or script").fill(command)
    for label, value in fields.items():
        page.get_by_label(label, exact=True).fill(value)
    press(page, "Submit")


def test_an_admin_switches_control_off_and_on(page, site):
    page.goto("/pools")
    page.get_by_role("link", name=site.pool, exact=True).last.click()
    expect(page.locator("#checks")).to_contain_text("Act as each user")
    press(page, "Switch control off")
    submit(page, site, "true")
    expect(page.locator("form.panel")).to_contain_text("until an admin switches on control")
    page.goto(f"/pools/{site.pool}/bridge")
    press(page, "Switch control on")
    expect(page.locator("#control")).to_contain_text("Control is on")


def test_a_job_submitted_here_runs_as_its_account_and_fails_with_exit_code_3(page, site):
    submit(page, site, "id -un; exit 3")
    expect(page.locator("#exit-code")).to_have_text("Exit code 3")
    expect(page.locator("#job-state")).to_have_text("failed")
    expect(page.get_by_label("stdout")).to_have_text(ACCOUNT)
    expect(page.locator("#edit")).to_have_count(0)


def test_a_node_is_drained_and_a_job_from_outside_is_released_held_and_cancelled(page, site):
    kind, nodes = site.peer.kind, site.client.nodes(pool=site.pool).items
    for node in nodes:
        page.goto(f"/nodes/{node.name}")
        page.get_by_role("button", name="Drain", exact=True).click()
        page.get_by_label("Reason").fill("new fan")
        press(page, "Drain node")
        expect(page.locator("header .state")).to_have_text("drained")
    assert site.peer.run(*NODE_STATE[kind]).lower() == "drained"

    page.goto(f"/jobs?pool={site.pool}")
    site.peer.run(*OUTSIDE[kind][0], stdin=OUTSIDE[kind][1], account=ACCOUNT)
    page.locator("tr", has_text="<b>outside</b>").get_by_role("link").first.click()
    press(page, "Release")
    expect(page.locator("#job-state")).to_have_text("queued")
    press(page, "Hold")
    expect(page.locator("#job-state")).to_have_text("held")
    assert site.peer.run(*STATE[kind]) == HELD[kind]
    page.get_by_role("button", name="Cancel", exact=True).click()
    press(page, "Cancel 1 task")
    expect(page.locator("#job-state")).to_have_text("cancelled")
    until(lambda: not site.peer.run(*STATE[kind]))

    for node in nodes:
        page.goto(f"/nodes/{node.name}")
        press(page, "Resume")
        expect(page.locator("header .state")).to_have_text("online")


@pytest.mark.parametrize("site", ["htcondor"], indirect=True)
def test_a_reservation_rule_made_in_the_form_keeps_a_cpu_job_off_a_real_slot(page, site):
    page.goto(f"/policy?pool={site.pool}")
    press(page, "Add a rule")
    page.get_by_label("Cores for each free GPU").fill("3")
    expect(page.locator("#pending")).to_contain_text("3 cores")
    save(page, 1)
    page.get_by_role("link", name="In HTCondor").click()
    expect(page.locator("#agreement")).to_have_text("Not applied yet")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert "START = ($(START)) && " in download.value.path().read_text()
    page.get_by_role("button", name="Apply", exact=True).click()
    press(page, "Make 1 change")
    expect(page.locator("#agreement")).to_have_text("They agree")

    submit(page, site, "true", Cores="2")
    expect(page.locator("#why")).to_contain_text("A reservation rule keeps")
    with_gpu = site.client.submit(["true"], pool=site.pool, cpus=3, gpus=1)
    assert site.client.wait(with_gpu.id, timeout_s=60).state == "completed"
    expect(page.locator("#job-state")).to_have_text("queued")
    until(lambda: site.peer.run(*STATE["htcondor"]) == "1")
