from playwright.sync_api import expect

from tests.ledger.logs import write_sacct


def test_logs_are_uploaded_imported_exported_and_deleted(page, unique, tmp_path):
    name, small, large = (
        unique("site"),
        write_sacct(tmp_path / "may.sacct", 20),
        write_sacct(tmp_path / "all.sacct", 30),
    )
    large.write_text(large.read_text() + "31|cut short\n")
    page.goto("/datasets")
    page.get_by_role("link", name="Import logs").click()
    page.wait_for_load_state()  # A click does not wait for the next page's scripts.
    page.get_by_label("Logs").set_input_files([small, large])
    page.get_by_label("Dataset").fill(name)
    page.get_by_label("Time zone").fill("Berlin time")
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("name of a time zone")
    page.get_by_label("Time zone").fill("Europe/Berlin")
    page.get_by_role("button", name="Import", exact=True).click()

    expect(page.locator("#imports .state.completed")).to_have_count(2)
    expect(page.locator("#facts strong").first).to_have_text("30")
    expect(page.locator("#facts")).to_contain_text("Europe/Berlin")
    page.get_by_text("Rows that could not be read").click()
    expect(page.locator(".bad-rows td").first).to_have_text("62")

    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 31

    page.get_by_role("link", name="Size and time zone").click()
    page.get_by_label("Cores").fill("512")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#facts")).to_contain_text("512 cores")

    page.get_by_role("button", name="Delete", exact=True).click()
    page.get_by_role("button", name="Delete 30 jobs").click()
    expect(page.get_by_text(f"Deleted dataset {name} and its 30 jobs.")).to_be_visible()
