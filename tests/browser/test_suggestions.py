from playwright.sync_api import expect


def test_the_submit_form_offers_what_similar_jobs_needed(page, console, unique):
    script = f"(head -c 100000000 /dev/zero; sleep 600) | tail # {unique('greedy')}"
    greedy = console.admin.submit(script=script, task_count=3, memory_mb=32)
    console.admin.wait(greedy.id)
    quick = console.admin.submit(["true"], task_count=3, name=unique("quick"))
    console.admin.wait(quick.id)

    page.goto("/submit")
    page.get_by_label("Command or script").fill(script)
    expect(page.locator("#suggestion")).to_contain_text("One ran out of memory")
    page.get_by_role("button", name="Use this").click()
    expect(page.get_by_label("Memory", exact=True)).not_to_have_value("")
    expect(page.get_by_label("Time limit")).to_have_value("")

    page.get_by_label("Cores", exact=True).fill("2")
    expect(page.locator("#suggestion")).to_be_hidden()
    assert "Try --time 1m" in console.run("grid", "suggest", "--name", quick.name).stdout
