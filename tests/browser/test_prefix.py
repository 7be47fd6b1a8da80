"""A console whose public URL has a path."""

import re
import socket
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.e2e.test_up import ROOT
from tests.rig import Console, until

PREFIX = "/Desk/grid"
ADDRESSES = re.compile(r'[\w-]+="(/[^"]*)"')
NOTE_OPENING = """window.WebSocket = class extends WebSocket {
    constructor(url) {
        super(url);
        this.addEventListener("open", () => (window.hasOpened = true));
    }
}"""


@pytest.fixture(scope="module")
def console():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with Console(f"--port={port}", f"--public-url=HTTP://127.0.0.1:{port}{PREFIX}/") as console:
        yield console
        assert "Traceback" not in console.logs


@pytest.fixture(scope="module")
def signed_in(browser, console):
    with browser.new_context() as context:
        context.new_page().goto(console.sign_in_link)
        return context.storage_state()


@pytest.fixture
def page(browser, console, signed_in):
    with browser.new_context(storage_state=signed_in) as context:
        page, astray = context.new_page(), []
        page.on("request", lambda request: request.url.startswith(console.url) or astray.append(request.url))
        page.on("response", lambda response: response.status < 400 or astray.append(response.url))
        page.on("pageerror", astray.append)
        yield page
    assert not astray


def test_a_job_is_submitted_and_followed_live(page, console, signed_in):
    assert {(each["path"], each["name"][-10:]) for each in signed_in["cookies"]} == {(f"{PREFIX}/", "-Desk-grid")}
    page.add_init_script(NOTE_OPENING)
    page.goto(f"{console.url}/submit")
    page.locator("[name=command]").fill("sleep 600")
    with page.expect_websocket() as dialled:
        page.get_by_role("button", name="Submit").last.click()
    (job,) = console.admin.jobs(state="unfinished").items
    assert page.url == job.url == f"{console.url}/jobs/{job.id}"
    until(lambda: page.evaluate("window.hasOpened"))  # What changes before then goes unannounced.
    with dialled.value.expect_event("framereceived"):
        console.admin.cancel(job.id)
    expect(page.locator("main")).to_contain_text(re.compile("cancelled", re.IGNORECASE))


def test_every_address_in_every_page_that_links_lead_to_has_the_prefix(page, console):
    console.admin.wait(console.admin.submit(script="echo 1 > x; false", outputs=["x"]).id, 60)
    seen, unread = set(), [f"{PREFIX}/"]
    while unread:
        answer = page.request.get(console.url.removesuffix(PREFIX) + unread.pop())
        assert answer.ok and answer.url.startswith(console.url), answer.url
        text = answer.text() if "html" in answer.headers["content-type"] else ""
        assert [each for each in ADDRESSES.findall(text) if not each.startswith(f"{PREFIX}/")] == [], answer.url
        for link in re.findall(r'(?:href|src)="(/[^"]*)"', text):
            if (path := urlsplit(link).path) not in seen:
                seen.add(path)
                unread.append(link.replace("&amp;", "&"))
    assert len(seen) > 40


def test_no_template_or_script_spells_an_address_from_the_root():
    spelt = re.compile(r"""(?:href|src|action|hx-\w+|data-[\w-]+)=["']/|(?:fetch|url|assign)\(["'`]?/""")
    ours = [*ROOT.glob("templates/**/*.html"), *ROOT.glob("static/*/*.js"), *ROOT.glob("static/*/*.css")]
    assert [each.name for each in ours if "vendor" not in each.parts and spelt.search(each.read_text())] == []


def test_programs_and_links_follow_it(console):
    assert (
        console.sign_in_link.startswith(f"{console.url}/sign-in/")
        and f"{console.url}/install/grid" in console.up.output
    )
    with console.http() as http:
        assert console.url in http.get("/install/agent").text
        assert f"{PREFIX}/api/v1/jobs" in http.get("/api/v1/openapi.json").json()["paths"]
        astray = http.get(console.url.removesuffix(PREFIX) + "/api/v1/me")
        assert (astray.status_code, astray.json()["detail"]) == (404, f"This console answers under {console.url}.")
    console.node("far").stop()
    until(lambda: not console.admin.node("far").online)
