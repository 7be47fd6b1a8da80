from playwright.sync_api import expect

from tests.browser.test_console import after_a_refresh


def test_a_job_that_cannot_run_says_which_nodes_are_ruled_out_until_it_is_fixed(page, console):
    node = next(node.name for node in console.admin.nodes() if node.online and node.pool == "default")
    page.goto("/submit")
    page.get_by_label("Command or script").fill("true")
    page.get_by_text("Kind of GPU, requirements and attributes").click()
    page.get_by_label("Requirements").fill("OpSys == ")
    page.get_by_role("button", name="Submit").click()
    expect(page.locator(".error")).to_contain_text("Column")
    page.get_by_label("Requirements").fill('OpSys == "PLAN9"')
    page.get_by_role("button", name="Submit").click()
    expect(page.locator("#why")).to_be_visible()

    finding = page.locator("#why-panel details", has_text="PLAN9")
    link = finding.get_by_role("link", name=node, exact=True)
    expect(link).to_be_hidden()
    finding.locator("summary").click()
    after_a_refresh(page)
    expect(link).to_have_attribute("href", f"/nodes/{node}")

    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Requirements").fill("")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#job-state")).to_have_text("completed")
    expect(page.locator("#why-panel")).to_have_count(0)
