from playwright.sync_api import expect


def test_an_admin_adjusts_the_desktop_preset_and_starts_scavenging_a_server_with_one_click(page, console, unique):
    pool = console.admin.add_pool(unique("offices")).name
    agent = console.node(server := unique("db"), "--monitor-only", "--allow-scavenging", "--cpus=64", pool=pool)
    page.goto(f"/policy?pool={pool}")
    page.get_by_role("button", name="Scavenge desktops").first.click()
    page.get_by_label("Office hours", exact=True).fill("9-5")
    expect(page.locator("#scavenging")).to_contain_text("would run overnight")
    page.get_by_label("Office hours", exact=True).fill("9-17")
    page.get_by_label("Fri", exact=True).uncheck()
    expect(page.locator("#preview")).to_contain_text("ClockDay <= 4 && ClockMin >= 540 && ClockMin < 1020")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_text("Saved version 1.")).to_be_visible()

    page.get_by_role("navigation", name="Main").get_by_text("More").click()
    page.get_by_role("link", name="Scavenging", exact=True).click()
    expect(page.locator("#idle-servers")).to_contain_text(server)
    page.get_by_role("button", name="Start scavenging 1 server").click()
    expect(page.locator("#scavenged tbody")).to_contain_text("Idle servers")
    servers, desktops = console.admin.policy(pool).scavenging
    assert (servers.servers, desktops.office_hours, desktops.idle_s) == ([server], "09:00-17:00", 900)
    agent.stop()
