import subprocess
import sys

from playwright.sync_api import expect

ADD_NODES = """
from gridconsole.pools.models import Node, Pool
pool = Pool.objects.get(name={pool!r})
Node.objects.bulk_create(Node(name=f"{pool}-{{n:02}}", pool=pool, credential_digest=f"{pool}{{n}}") for n in range(60))
"""


def test_a_selection_outlasts_live_updates_and_paging_and_reaches_its_action(page, console, unique, request):
    pool = console.admin.add_pool(unique("pool") + "x").name
    manage = [sys.executable, request.config.rootpath / "manage.py", "shell", "-c", ADD_NODES.format(pool=pool)]
    subprocess.run(manage, env=console.env, check=True, capture_output=True)
    request.addfinalizer(lambda: console.admin.retire_nodes({"pool": pool}))
    selected = page.locator("#selected")

    page.goto(f"/nodes?pool={pool}")
    expect(page.get_by_role("button", name="Drain")).to_be_disabled()
    page.get_by_label(f"Select {pool}-02").click()
    page.get_by_label(f"Select {pool}-05").click(modifiers=["Shift"])
    expect(selected).to_have_text("4 selected")
    console.admin.retire_nodes([f"{pool}-00", f"{pool}-03"])
    expect(selected).to_have_text("4 selected (1 not on this page)")
    expect(page.locator("[data-node]:checked")).to_have_count(3)
    page.get_by_role("link", name="Next").click()
    page.wait_for_load_state()  # A click does not wait for the next page's scripts.
    page.get_by_label(f"Select {pool}-59").click()
    page.get_by_role("button", name="Drain").click()
    expect(page.get_by_text(f"Left out {pool}-03: retired.")).to_be_visible()
    page.get_by_label("Reason").fill("New fans")
    page.get_by_role("button", name="Drain 4 nodes").click()
    expect(page.get_by_text(f"Draining 4 nodes ({pool}-[02,04-05,59]).")).to_be_visible()
    expect(selected).to_have_text("None selected")

    page.get_by_role("button", name="Select all 58 that match").click()
    page.get_by_role("button", name="Label").click()
    page.get_by_label("Set", exact=True).fill('Rack = "r9"')
    page.get_by_role("button", name="Label 58 nodes").click()
    page.get_by_label("An expression").fill('Rack == "r9"')
    page.get_by_label("host range").fill(f"{pool}-[50-61]")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("[data-node]")).to_have_count(10)
    expect(page.locator("#unknown")).to_contain_text(f"{pool}-[60-61]")
