from playwright.sync_api import expect


def test_a_pasted_workflow_file_is_drawn_as_it_runs(page):
    page.goto("/submit/file")
    page.get_by_label("Job file", exact=True).fill(
        '[defaults]\ncommand = "true"\ntasks = 2\n[steps.first]\n[steps.second]\nafter = "first.each"\n'
    )
    expect(page.locator("main")).to_contain_text("first to succeed, task by task")
    page.get_by_role("button", name="Submit", exact=True).click()
    expect(page.locator(".graph .label")).to_have_text("task by task")
    expect(page.locator(".graph .box.completed")).to_have_count(2)
    page.get_by_role("link", name="second: completed").click()
    expect(page.locator("#request")).to_contain_text("as step second")


def test_a_failed_step_among_many_is_found_and_rerun_while_the_page_follows(page, console, workspace):
    def step(name, command, *after):
        return {"name": name, "job": {"script": command, "cwd": str(workspace)}, "after": after}

    parts = [step(f"part-{number}", "test -e mended" if number == 5 else "true") for number in range(13)]
    last = step("merge", "until test -e seen; do sleep 0.05; done", *(each["name"] for each in parts))
    flow = console.admin.submit_workflow("wide", [*parts, last])
    page.goto("/workflows")
    page.get_by_role("link", name=str(flow.id), exact=True).click()
    expect(page.locator("#workflow-state")).to_have_text("stalled")
    expect(page.locator("#stranded")).to_contain_text("it waits for part-5 to succeed, but that job has failed")
    expect(page.locator(".graph a:has(> .patch.failed) title")).to_have_text("part-5: failed")
    page.wait_for_load_state()  # Its script must be there to see the pointer arrive.
    page.get_by_role("link", name="merge: stranded").hover()
    expect(page.locator(".graph .arrow.broken.traced")).to_have_count(1)

    (workspace / "mended").touch()
    page.get_by_role("button", name="Rerun 1 failed task").click()
    expect(page.locator(".graph .box.running")).to_contain_text("merge")
    (workspace / "seen").touch()
    expect(page.locator(".graph .box.completed")).to_have_count(2)
    expect(page.locator("#workflow-state")).to_have_text("completed")
