import re
from datetime import datetime, timedelta, timezone

import pytest
from playwright.sync_api import expect

from tests.rig import until

TICKING = "for i in $(seq 100000); do echo line $i; sleep 0.02; done"


def after_a_refresh(page):
    page.evaluate("new Promise(done => document.addEventListener('refreshed', done, {once: true}))")


def test_a_job_is_submitted_watched_and_run_again(page, console, workspace):
    page.goto("/")
    page.get_by_role("link", name="Submit a job").click()
    page.get_by_label("Command or script").fill(
        f"echo first; until [ -e {workspace}/go ]; do sleep 0.1; done; echo last; exit 4"
    )
    page.get_by_label("Memory", exact=True).fill("heaps")
    page.get_by_role("button", name="Submit").click()
    expect(page.locator(".error")).to_contain_text("not a size")
    page.get_by_label("Memory", exact=True).fill("256 MiB")
    page.get_by_role("button", name="Submit").click()
    expect(page.locator("#job-state")).to_have_text("running")
    expect(page.get_by_label("stdout")).to_have_text("first")
    (workspace / "go").touch()
    expect(page.locator("#exit-code")).to_have_text("Exit code 4")
    expect(page.get_by_label("stdout")).to_have_text("first\nlast")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.path().read_text() == "first\nlast\n"
    page.get_by_role("link", name="Run again").click()
    expect(page.get_by_label("Memory", exact=True)).to_have_value("256 MiB")


def test_the_socket_nudges_the_page(page, console):
    frames = []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda frame: frames.append(frame)))
    page.goto("/jobs")
    # Until the socket has opened, a submission goes unannounced.
    job = until(lambda: (job := console.admin.submit(["true"])) and page.title() and frames and job)
    expect(page.locator(f"#job-{job.id}")).to_contain_text("completed")
    assert set(frames) == {"changed"}


def test_updates_keep_ticks_typing_and_focus_and_a_bulk_cancel_counts_first(page, console):
    ticked, spared = (console.admin.submit(["true"], cpus=4000, task_count=5) for _ in range(2))
    page.goto("/jobs")
    page.get_by_label(f"Job {ticked.id}", exact=True).check()
    page.get_by_label("Search").press_sequentially("half typed")
    newer = console.admin.submit(["true"])
    expect(page.locator(f"#job-{newer.id}")).to_contain_text("completed")
    expect(page.get_by_label("Search")).to_be_focused()
    expect(page.get_by_label("Search")).to_have_value("half typed")
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("It ends 5 tasks")).to_be_visible()
    page.get_by_role("button", name="Cancel 1 job").click()
    expect(page.locator(f"#job-{ticked.id}")).to_contain_text("cancelled")
    expect(page.locator(f"#job-{spared.id}")).to_contain_text("queued")


def test_output_follows_its_end_but_holds_still_for_a_reader(page, console):
    page.goto(f"/jobs/{console.admin.submit(script=f'seq 200; {TICKING}').id}")
    output = page.get_by_label("stdout")
    expect(output).to_contain_text("line 10")
    assert output.evaluate("pane => pane.scrollHeight - pane.scrollTop - pane.clientHeight") < 8
    output.evaluate("pane => pane.scrollTop = 40")
    after_a_refresh(page)
    before = output.text_content()
    after_a_refresh(page)
    assert output.text_content() == before and output.evaluate("pane => pane.scrollTop") == 40

    page.get_by_role("button", name="Cancel", exact=True).click()
    after_a_refresh(page)
    page.get_by_role("button", name="Cancel 1 task").click()
    expect(page.locator("#job-state")).to_have_text("cancelled")


def test_a_selection_pauses_updates_and_says_so(page, console):
    page.goto(f"/jobs/{console.admin.submit(script=TICKING).id}")
    page.get_by_label("stdout").select_text()
    expect(page.locator("#live")).to_have_class("paused")
    before = page.get_by_label("stdout").text_content()
    page.evaluate("getSelection().removeAllRanges()")
    expect(page.get_by_label("stdout")).not_to_have_text(before)


def test_random_bytes_and_markup_are_a_bounded_tail_of_text(page, console):
    markup = "<img src=x onerror=alert(1)><b hx-get=/logout hx-trigger=load>"
    page.goto(f"/jobs/{console.admin.submit(script=f'head -c 5000000 /dev/urandom; echo; echo {markup!r}').id}")
    expect(page.locator("#job-state")).to_have_text("completed")
    output = page.get_by_label("stdout")
    assert output.text_content().endswith(markup) and len(output.text_content()) <= 32 * 1024
    assert output.locator("*").count() == 0


def test_a_page_polls_without_its_socket_and_says_when_it_is_stale(page, console):
    page.route_web_socket(re.compile("/live"), lambda socket: socket.close())
    page.goto("/jobs")
    job = console.admin.submit(["true"])
    expect(page.locator(f"#job-{job.id}")).to_be_visible()
    page.route("**/jobs?*", lambda route: route.abort())
    expect(page.locator("#freshness")).to_contain_text("not answering")
    page.unroute("**/jobs?*")
    expect(page.locator("#freshness")).to_be_hidden()


def test_the_overview_draws_its_chart(page):
    page.goto("/?pool=default")
    expect(page.locator("[data-chart=cpus] .scatterlayer .trace").first).to_be_attached()
    after_a_refresh(page)
    assert page.locator("[data-chart=cpus] .main-svg").count()


def test_the_jump_box_and_local_times(page, console):
    job = console.admin.submit(["true"])
    page.goto("/nodes")
    page.keyboard.press("/")
    page.keyboard.type(f"{job.id}\n")
    shown = page.locator("#timeline time").first
    in_tokyo = datetime.fromisoformat(shown.get_attribute("datetime")).astimezone(timezone(timedelta(hours=9)))
    expect(shown).to_contain_text(f"{in_tokyo:%H:%M:%S}")
    assert page.url.endswith(f"/jobs/{job.id}")


def test_a_node_is_drained_and_resumed(page, console):
    name = console.admin.nodes(pool="default").items[0].name
    page.goto(f"/nodes/{name}")
    page.get_by_role("button", name="Drain", exact=True).click()
    page.get_by_label("Reason").fill("new fan")
    after_a_refresh(page)
    page.get_by_role("button", name="Drain node").click()
    expect(page.get_by_text("Reason: new fan")).to_be_visible()
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("header .state")).to_have_text("online")


def test_an_admin_adds_a_user_who_sets_a_password_and_makes_a_token(page, console, unique):
    name = unique("user")
    page.goto("/add-user")
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_role("button", name="Add user").click()
    link = page.locator(".copy code").text_content()
    page.context.clear_cookies()
    page.goto(link)
    page.get_by_label("New password").fill("a long enough phrase")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Tokens").click()
    page.get_by_role("button", name="Create token").click()
    assert type(console.admin)(console.url, page.locator(".copy code").first.text_content()).me().name == name
    page.get_by_role("button", name="Revoke", exact=True).click()
    page.get_by_role("button", name="Revoke 1 token").click()
    expect(page.get_by_text("You have no tokens")).to_be_visible()


def test_a_full_hd_screen_shows_at_least_25_jobs(page, console):
    for _ in range(30):
        console.admin.submit(["true"])
    page.goto("/jobs")
    expect(page.locator("tbody tr").nth(24)).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("path", ["/", "/jobs", "/jobs/{}", "/submit", "/nodes", "/join", "/users", "/tokens"])
def test_no_page_overflows_a_phone(page, console, path):
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(path.format(console.admin.submit(["echo", "x" * 300], name="y" * 200, task_count=3).id))
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_the_submit_form_is_drawn_again_for_the_viewers_zone_only_if_it_is_the_first_page_seen(page):
    drawn = []
    page.on("request", lambda request: request.url.endswith("/submit") and drawn.append(request))
    page.context.clear_cookies(name=re.compile("^zone-"))
    page.goto("/submit", wait_until="commit")
    expect(page.get_by_text("In Asia/Tokyo.", exact=True)).to_be_attached()
    page.wait_for_load_state()  # Until its scripts have run, it would notice the cookie go, and reload again.
    assert len(drawn) == 2

    page.context.clear_cookies(name=re.compile("^zone-"))
    page.goto("/jobs")
    assert "In Asia/Tokyo." in page.goto("/submit").text()
