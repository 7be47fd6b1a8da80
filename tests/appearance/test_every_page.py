"""Every page in a browser, full and empty: in light and dark, and at a phone's width.

Set GRIDCONSOLE_TESTS_PICTURES to a folder to be left a picture of each. These tests are apart from tests/browser, whose
Playwright stays open, because they fill the database from this process.
"""

import os
import re
from string import Template
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from django.urls import get_resolver, resolve, reverse
from playwright.sync_api import sync_playwright

from gridconsole.accounting.report import SUBJECTS
from gridconsole.ui.menu import ITEMS
from tests.access.conftest import webhook, world  # noqa: F401
from tests.access.rules import HTTP_RULES
from tests.access.test_rules import routes_in
from tests.appearance.serving import served
from tests.browser.conftest import QUIET
from tests.rig import PATIENCE_S

DESK, PHONE = {"width": 1366, "height": 800}, {"width": 375, "height": 700}
NOT_PAGES = ("api/", "agent/", "install/")
FORM, MISSING = "application/x-www-form-urlencoded", "/no-such-page"  # The browser logs the status of that one.
# The rules have one address for each route. These look different enough to be seen too.
ALSO = (
    *("/jobs/$ended", "/jobs/$running", "/jobs/$workers", "/jobs/$held", "/nodes/old", "/storage?show=users"),
    *("/recommendations?dataset=site", "/packages/watched", MISSING),
    *(f"/reports?dataset=site&topic={topic}" for topic in SUBJECTS),
)
GRAVE_FINDINGS = """async (only) => {
    const grave = ["serious", "critical"];
    const { violations } = await axe.run({ resultTypes: ["violations"], ...(only && { runOnly: only }) });
    return violations.filter((each) => grave.includes(each.impact)).map(({ id, nodes }) =>
        `${id}: ${nodes.slice(0, 3).map((node) => node.html.slice(0, 90) + (node.any[0]?.message ?? ""))}`);
}"""
CHARTS_ARE_DRAWN = "() => [...document.querySelectorAll('.drawing')].every((each) => each.childElementCount)"
FITS = "() => document.documentElement.scrollWidth <= innerWidth"
# One is checked against all of axe's rules, and the others against those whose answer they can change.
LOOKS = (
    ("phone", PHONE, "light", ["scrollable-region-focusable"]),
    ("light", DESK, "light", None),
    ("dark", DESK, "dark", ["color-contrast", "link-in-text-block"]),
)


@pytest.fixture
def sealed():
    """The world is not sealed here: the browser has to be started, and only pages are fetched."""


class Visit(NamedTuple):
    person: object  # None is someone who is not signed in.
    address: str
    form: dict | None = None  # For a page that only answers a form.

    @property
    def cookies(self):
        return {name: each.value for name, each in self.person.cookies.items()} if self.person else {}


def open_page(page, visit):
    if visit.form is not None:
        headers = {"Content-Type": FORM}
        page.route(
            lambda url: urlsplit(url).path == urlsplit(visit.address).path,  # The last page may still be polling.
            lambda route: route.continue_(method="POST", post_data=urlencode(visit.form), headers=headers),
            times=1,
        )
    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme="light")
    page.goto(visit.address)
    page.wait_for_function(CHARTS_ARE_DRAWN)


def faults_of(page, picture_name):
    page.add_script_tag(url="/axe.js")  # From the page's own origin, so that the content policy can stay in force.
    for look, size, scheme, rules in LOOKS:
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=scheme)
        if not page.evaluate(FITS):
            yield f"{look}: it scrolls sideways"
        yield from (f"{look}: {finding}" for finding in page.evaluate(GRAVE_FINDINGS, rules))
        if folder := os.environ.get("GRIDCONSOLE_TESTS_PICTURES"):
            page.screenshot(path=f"{folder}/{look}/{picture_name}.jpg", full_page=True)


def faults_in(chromium, visits, label):
    faults, errors = [], []
    with served(scripts={"/axe.js": AXE_SCRIPT}) as url, sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_context(base_url=url)
        context.route_web_socket(re.compile("/live"), lambda socket: None)  # Nothing changes, so it has nothing to say.
        context.set_default_timeout(2000 * PATIENCE_S)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda said: said.type == "error" and errors.append(f"{said.text} {said.location['url']}"))
        for visit in sorted(visits, key=lambda visit: visit.person is not None):
            context.add_cookies([{"name": name, "value": value, "url": url} for name, value in visit.cookies.items()])
            open_page(page, visit)
            found = list(faults_of(page, label + re.sub(r"\W+", "-", visit.address)[:50]))
            found += [each for each in errors if visit.address != MISSING or not each.endswith(MISSING)]
            faults += [f"{visit.address}: {fault}" for fault in found]
            errors.clear()
    return faults


def route_of(address):
    return resolve(urlsplit(address).path).route


def is_a_page(answer, content):
    """As opposed to a download, a redirect or a fragment."""
    return answer.status_code == 200 and content.startswith(b"<!doctype html>")


def one_visit_to_each_page(world):  # noqa: F811
    """Found by trying the rules of access, so that a new page is visited as soon as it has one."""
    visits, tried = {}, set()
    for rule in sorted(HTTP_RULES, key=lambda rule: rule.method != "GET"):
        address, body = rule.filled(world.names)
        if (route := route_of(address)).startswith(NOT_PAGES) or route in visits:
            continue
        tried.add(route)
        person = None if "anonymous" in rule.let_in else world.admin if "admin" in rule.let_in else world.alice
        form = None if rule.method == "GET" else body if isinstance(body, dict) else {}
        visit = Visit(person, address, form)
        if is_a_page(*world.request(rule.method, address, urlencode(form or {}), FORM, {}, visit.cookies)):
            visits[route] = visit
    untried = {route for route in routes_in(get_resolver().url_patterns) if not route.startswith(NOT_PAGES)} - tried
    assert not untried, "Give these a line in tests/access/rules.txt."
    return list(visits.values())


def test_every_page_of_a_full_console(world, need):  # noqa: F811
    visits = one_visit_to_each_page(world)
    assert {"/", "/login", "/policy", "/jobs/bulk"} <= {urlsplit(visit.address).path for visit in visits}
    visits += [Visit(world.admin, Template(address).substitute(world.names)) for address in ALSO]
    faults = faults_in(need("chromium"), visits, "full")
    assert not faults, "\n".join(faults)


def test_every_page_in_the_menu_of_an_empty_console(admin, need):
    faults = faults_in(need("chromium"), [Visit(admin, reverse(item.route)) for item in ITEMS], "empty")
    assert not faults, "\n".join(faults)
