from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

TOKYO = ZoneInfo("Asia/Tokyo")


def test_a_gpu_is_booked_from_the_calendar_and_an_overlap_is_refused(page, console, unique):
    pool, node = console.admin.add_pool(unique("pool")).name, unique("node")
    console.node(node, "--simulate-gpus=2", pool=pool)
    day = datetime.now(TOKYO).date() + timedelta(days=2)
    page.goto(f"/bookings?pool={pool}")
    expect(page.get_by_text("Times are in Asia/Tokyo")).to_be_visible()

    column, lane = page.locator(f'[data-day="{day}"]').bounding_box(), page.locator(".lane").nth(1).bounding_box()
    page.mouse.click(column["x"] + column["width"] / 2, lane["y"] + lane["height"] / 2)
    expect(page.get_by_label(f"GPU 1 of {node}")).to_be_checked()
    page.get_by_label("For", exact=True).select_option("user:admin")
    page.get_by_label("From").fill(f"{day}T09:00")
    page.get_by_label("Note").fill("Thesis")
    page.get_by_role("button", name="Book").click()
    expect(page.locator(".booked")).to_have_text("admin Thesis")
    [booking] = console.admin.bookings(pool=pool)
    assert (booking.summary, booking.starts_at) == (f"GPU 1 of {node}", datetime.combine(day, time(9), TOKYO))

    page.get_by_role("link", name="Book GPUs or nodes").click()
    page.get_by_label("For", exact=True).select_option("user:admin")
    page.get_by_label("Until").fill(f"{day}T10:00")
    page.get_by_label(f"All of {node}").check()
    page.get_by_role("button", name="Book").click()
    expect(page.get_by_role("alert")).to_contain_text(f"overlaps booking {booking.id}")

    page.get_by_role("link", name="Go back").click()
    page.get_by_role("button", name="Cancel", exact=True).click()
    page.get_by_role("button", name="Cancel 1 booking").click()
    expect(page.get_by_text("Nothing is booked.")).to_be_visible()
