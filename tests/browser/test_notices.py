from playwright.sync_api import expect


def test_a_failure_rings_the_bell_and_following_it_quiets_it(page, console, unique):
    page.goto("/notices")
    job = console.admin.submit(["sh", "-c", "exit 3"], name=unique("<i>train"))
    row = page.locator("tr", has_text=job.name)
    expect(row).to_contain_text("Exited with code 3")
    expect(row).to_have_class("unread")
    expect(page.locator("#unread-notices")).to_be_visible()
    row.get_by_role("link").click()
    expect(page).to_have_url(job.url)
    page.get_by_role("link", name="Notices").click()
    expect(row).not_to_have_class("unread")
