import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)
ZONE = "Asia/Tokyo"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="package")
def browser(need):
    """Closed after these tests, since Django refuses database calls while Playwright's event loop runs."""
    chromium = need("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="package")
def signed_in(browser, shared_console):
    context = browser.new_context(timezone_id=ZONE)
    context.new_page().goto(shared_console.sign_in_link)
    state = context.storage_state()
    context.close()
    return state


@pytest.fixture
def page(browser, signed_in, console):
    """An admin's page. Any script error or breach of the content policy fails the test."""
    screen = {"viewport": {"width": 1920, "height": 1080}, "timezone_id": ZONE, "locale": "en-GB"}
    context = browser.new_context(base_url=console.url, storage_state=signed_in, **screen)
    context.request.get("/jobs?pool=*")  # The tests share a sign-in, which remembers the last pool chosen.
    page, errors = context.new_page(), []
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
    yield page
    context.close()
    assert not errors
