from playwright.sync_api import expect


def test_a_job_is_saved_given_parameters_previewed_and_run(page, console, unique):
    job = console.admin.submit(["echo", "hello"], env={"KEY": "secret"})
    page.goto(f"/jobs/{job.id}")
    page.get_by_role("link", name="Save as template").click()
    page.wait_for_load_state()  # A click does not wait for the next page's scripts.
    page.get_by_label("Name", exact=True).fill(unique("greet"))
    page.get_by_label("Command or script").fill("echo {{greeting}} {{ who }}")
    for _ in range(2):
        page.get_by_role("button", name="Add a parameter").click()
    for position, name in enumerate(("greeting", "unwanted", "who")):
        page.get_by_label("Parameter's name").nth(position).fill(name)
    page.get_by_label("Choices").first.fill("hello, goodbye")
    page.get_by_role("button", name="Remove this parameter").nth(1).click()
    page.get_by_role("button", name="Save").click()

    expect(page.locator("#preview")).to_contain_text("who is required")
    page.wait_for_load_state()
    page.get_by_label("greeting").select_option("goodbye")
    page.get_by_label("who").fill("<b>$(you)</b>")
    expect(page.locator("#preview")).to_contain_text("echo goodbye '<b>$(you)</b>'")
    expect(page.locator("#preview")).not_to_contain_text("secret")
    page.get_by_role("button", name="Submit").click()
    expect(page.locator(".output.stdout")).to_contain_text("goodbye <b>$(you)</b>")
