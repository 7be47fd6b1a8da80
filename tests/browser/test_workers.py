import re
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from tests.e2e.test_workers import WORKER


def test_a_jobs_page_follows_its_workers_backlog_and_calls(page, console, workspace):
    job = console.admin.submit(script=WORKER, workers={}).id
    page.goto(f"/jobs/{job}")
    expect(page.locator("#workers-running strong")).to_have_text("1")
    expect(page.locator("#workers-rate")).to_contain_text("0 answered in all")

    held = f"run:until [ -e {workspace}/open ]; do sleep 0.02; done"
    paced = f"run:[ -e {workspace}/seen ] || sleep 1"  # A rate shows only while answers keep coming.
    with ThreadPoolExecutor(1) as caller:
        caller.submit(console.admin.call, job, [held, *[paced] * 30])
        try:
            expect(page.locator("#workers-backlog")).to_have_text(re.compile(r"Backlog30and 1 with workers"))
        finally:
            (workspace / "open").touch()
        expect(page.locator("#workers-rate strong")).not_to_have_text("0")
        (workspace / "seen").touch()
    expect(page.locator("#workers-rate")).to_contain_text("31 answered in all")
    expect(page.locator("#workers-backlog strong")).to_have_text("0")
    expect(page.locator("#worker-0")).to_contain_text("31")
