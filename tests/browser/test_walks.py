"""What a user, an operator and an admin each come to do, by clicking and typing in their own role."""

import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.rig import until
from tests.storage.conftest import files_in

SCRIPT = "#!/bin/sh\nset -e\nseq 100 > numbers\n{} -n 3 numbers > largest.txt\n"
ADD_HISTORY = """
from gridconsole.ledger import sources, store
from gridconsole.pools.models import Pool
from tests.browser.test_walks import crowded_history
store.add(sources.of_pool(Pool.objects.get(name={pool!r})), crowded_history())
"""


def crowded_history():
    """Small jobs that queued behind ones that took the whole machine."""
    from tests.tuning.sites import crowd
    from tests.whatif.histories import T0, job

    jobs, open_at, empty_at = [], 0, 0
    for number, each in enumerate(crowd()):
        at, is_large = each.submitted - T0, each.cpus > 1
        start = max(at, empty_at if is_large else open_at)
        open_at, empty_at = start + each.run_s * is_large, max(empty_at, start + each.run_s)
        jobs.append(job(number, at, each.run_s, each.cpus, each.time_limit_s, waited=start - at, user=each.user))
    return jobs


@pytest.fixture
def pool(console, unique):
    return console.admin.add_pool(unique("pool")).name


@pytest.fixture
def sign_in(page, console, unique, pool):
    def as_a_new(role):
        page.context.clear_cookies()
        page.goto(console.admin.add_user(name := unique(role), role).password_link)
        page.get_by_label("New password").fill("a long enough phrase")
        page.keyboard.press("Enter")
        page.wait_for_url("/")
        page.get_by_role("navigation", name="Main").get_by_label("Pool", exact=True).select_option(pool)
        page.wait_for_url(f"/?pool={pool}")
        return name

    return as_a_new


def go_to(page, label):
    """Without opening More: each walk is on its role's everyday pages."""
    page.get_by_role("navigation", name="Main").get_by_role("link", name=label).click()


def follow(page, name, **options):
    page.get_by_role("main").get_by_role("link", name=name, **options).click()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_a_user_learns_why_a_script_failed_fixes_it_and_fetches_the_results(page, console, pool, sign_in, unique):
    agent = console.node(unique("node"), pool=pool)
    sign_in("user")
    go_to(page, "Submit")
    page.get_by_label("Command or script").fill(SCRIPT.format("tial"))
    page.get_by_label("Files to keep").fill("largest.txt")
    press(page, "Submit")
    expect(page.locator("#job-state")).to_have_text("failed")
    expect(page.get_by_label("stderr")).to_contain_text("tial: not found")
    expect(page.locator("#exit-code")).to_contain_text("127")

    follow(page, "Run again", exact=True)
    expect(page.get_by_label("Files to keep")).to_have_value("largest.txt")
    page.get_by_label("Command or script").fill(SCRIPT.format("tail"))
    press(page, "Submit")
    expect(page.locator("#job-state")).to_have_text("completed")
    with page.expect_download() as download:
        follow(page, "Download all")
    assert list(files_in(download.value.path().read_bytes()).values()) == [b"98\n99\n100\n"]
    go_to(page, "Jobs")
    expect(page.locator("tbody .state")).to_have_text(["completed", "failed"])
    agent.stop()


def test_an_operator_takes_out_a_sick_gpu_and_drains_its_rack(
    page, console, pool, sign_in, unique, install_gpus, monkeypatch
):
    names = ailing, beside, elsewhere = [unique(stem) for stem in ("gpu", "cpu", "far")]
    agents = [console.agent(name, "--cpus=2", pool=pool) for name in (beside, elsewhere)]
    driver = install_gpus({"uuid": unique("GPU-a")}, {"uuid": (hot := unique("GPU-b"))})
    monkeypatch.setattr(console, "env", console.env | driver.env)
    agents.append(console.node(ailing, "--cpus=2", pool=pool))
    until(lambda: sum(node.online for node in console.admin.nodes(pool=pool)) == 3)
    console.admin.label_nodes([ailing, beside], {"Rack": '"r7"'})
    console.admin.label_nodes([elsewhere], {"Rack": '"r8"'})
    driver.set(hot, temperature_c=97)
    operator = sign_in("operator")

    expect(page.locator("#concerns")).to_contain_text(f"GPU 1 of {ailing} is out of service")
    go_to(page, "GPUs")
    page.get_by_role("row", name="sick").get_by_role("link", name="GPU 1").click()
    expect(page.locator("#fault-1")).to_contain_text("97 °C")
    page.get_by_label("Reason").fill("Its fan has stopped")
    press(page, "Take out 1 GPU")
    expect(page.get_by_text(f"Taken out by {operator}: Its fan has stopped.")).to_be_visible()

    go_to(page, "Nodes")
    page.get_by_role("row", name=ailing).get_by_role("link", name='Rack="r7"').click()
    press(page, "Select all 2 that match")
    press(page, "Drain")
    page.get_by_label("Reason").fill("New fans")
    press(page, "Drain 2 nodes")
    expect(page.locator("tbody .state")).to_have_text(["drained", "drained"])
    assert [console.admin.node(name).state for name in names] == ["drained", "drained", "online"]
    for agent in agents:
        agent.stop()


def test_an_admin_tries_a_recommendation_applies_it_and_rolls_it_back(page, console, pool, sign_in, unique, request):
    agent = console.node(unique("node"), "--cpus=8", pool=pool)
    console.admin.change_policy(pool, order="easy")
    root = request.config.rootpath
    manage = [sys.executable, root / "manage.py", "shell", "-c", ADD_HISTORY.format(pool=pool)]
    subprocess.run(manage, env=console.env, check=True, capture_output=True)
    sign_in("admin")

    go_to(page, "Reports")
    follow(page, "Waits and sizes")
    follow(page, "shorten these waits")
    press(page, "Search")
    page.locator("#recommendation-short_queue").get_by_role("link", name="Try in What if").click()
    press(page, "Replay")
    expect(page.locator("#verdict")).to_contain_text("The mean wait falls")
    press(page, "Open as a draft")
    assert console.admin.policy(pool).queues == []
    press(page, "Save")
    expect(page.get_by_text("Saved version 2.")).to_be_visible()
    assert "short" in [queue.name for queue in console.admin.policy(pool).queues]

    follow(page, "History")
    expect(page.locator("#version-2")).to_contain_text("Add a short queue")
    press(page, "Roll back to version 1")
    expect(page.locator("#version-3")).to_contain_text("In force")
    assert console.admin.policy(pool).queues == []
    agent.stop()
