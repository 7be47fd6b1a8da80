import pytest
from playwright.sync_api import expect

from gridconsole.accounting.report import SUBJECTS
from gridconsole.formats.accounting.writing import csv_lines
from tests.rig import until
from tests.tuning.sites import crowd


@pytest.fixture
def dataset(console, unique, tmp_path):
    (log := tmp_path / "jobs.csv").write_text("".join(csv_lines(crowd())))
    chore = console.admin.import_history(log, name := unique("site"), cpus=8)
    until(lambda: console.admin.chore(chore.id).ended_at)
    yield name
    console.admin.delete_dataset(name)


def expect_charts(page):
    expect(page.locator(".drawing").first).to_be_visible()
    expect(page.locator(".drawing:not(:has(.cartesianlayer .xtick))")).to_have_count(0)


def test_every_report_is_drawn_filtered_and_downloaded(page, dataset):
    page.goto(f"/datasets/{dataset}")
    page.get_by_role("main").get_by_role("link", name="Reports").click()
    for subject in SUBJECTS.values():
        (tab := page.get_by_role("navigation", name="Reports").get_by_role("link", name=subject.title)).click()
        expect(tab).to_have_attribute("aria-current", "page")
        expect_charts(page)
    page.goto(f"/reports?dataset={dataset}&topic=usage")
    page.get_by_label("User", exact=True).fill("bo")
    page.keyboard.press("Enter")
    expect(page.locator("#figure-usage-by-user")).to_contain_text("bo used 100%")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download Usage by user").click()
    assert [line.split(",")[0] for line in download.value.path().read_text().splitlines()] == ["user", "bo"]


def test_a_recommendation_opens_as_a_draft_which_is_replayed(page, dataset):
    page.goto(f"/recommendations?dataset={dataset}")
    page.get_by_role("button", name="Search").click()
    expect_charts(page)
    page.locator("#recommendation-short_queue").get_by_role("button", name="Open as a draft").click()
    expect(page.get_by_text("the recommendation “Add a short queue")).to_be_visible()
    with page.context.expect_page() as opened:
        page.get_by_role("button", name="What if").click()
    form = opened.value
    expect(form.get_by_label("Policy file")).to_contain_text('name = "short"')
    form.wait_for_load_state()  # Its script must be there to see the choice.
    form.get_by_label("Jobs of").select_option(f"dataset={dataset}")
    expect(form.locator("#now")).to_contain_text(dataset)
    form.get_by_label("Let jobs change queue").check()
    form.get_by_role("button", name="Replay").click()
    expect(form.locator("#verdict")).to_contain_text("The mean wait falls")
    expect_charts(form)
