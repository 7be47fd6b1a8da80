import pytest
from playwright.sync_api import Error, expect

from tests.identity_provider import IdentityProvider
from tests.rig import Console


@pytest.fixture(scope="module")
def site():
    with IdentityProvider() as provider, Console("--no-agent", env=provider.variables) as console:
        provider.register(console.url)
        yield console, provider


@pytest.fixture
def visitor(browser, site):
    """Makes a page with cookies of its own. Any script error or breach of the content policy fails the test."""
    pages, errors = [], []

    def open_page(path):
        pages.append(page := browser.new_page(base_url=site[0].url))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
        page.goto(path)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not errors


def sign_in(page, subject):
    page.get_by_role("link", name="Sign in with Campus ID").click()
    page.get_by_label("Subject").fill(subject)
    page.get_by_role("button", name="Go").click()


def test_an_admin_arrives_where_they_were_going_and_approves_a_namesake(site, visitor):
    console, provider = site
    provider.knows("s1", "ann", ["grid-admins"])
    provider.knows("s2", "admin", ["students"])
    namesake, ann = visitor("/"), visitor("/users")
    sign_in(namesake, "s2")
    expect(namesake.get_by_role("alert")).to_contain_text("There is already an account named admin.")

    sign_in(ann, "s1")
    expect(ann).to_have_url(f"{console.url}/users")
    expect(ann.get_by_role("row").filter(has=ann.get_by_role("link", name="ann"))).to_contain_text("Campus ID")
    ann.locator("section", has_text="1 sign-in waiting for approval").get_by_role("link", name="admin").click()
    ann.get_by_label("Name of the account").fill("adam")
    ann.get_by_role("button", name="Approve").click()
    expect(ann.get_by_text("They can now sign in as adam.")).to_be_visible()

    namesake.get_by_role("link", name="Sign in with Campus ID").click()
    expect(namesake.locator(".me")).to_contain_text("adam user")


def test_a_password_can_be_used_from_the_page_that_reports_a_failure(site, visitor):
    site[0].admin.change_password("a long enough phrase")
    page = visitor("/sign-in/provider/callback")
    page.get_by_text("Use a password instead").click()
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill("a long enough phrase")
    page.get_by_role("button", name="Sign in").click()
    expect(page.locator(".me strong")).to_have_text("admin")


def test_the_api_docs_work_under_the_content_policy_and_an_injected_script_does_not(browser, site, visitor):
    docs = visitor("/api/v1/docs")
    docs.get_by_role("button", name="/identities", exact=False).first.click()
    expect(docs.get_by_role("button", name="Try it out")).to_be_visible()
    with browser.new_page() as page:
        page.goto(f"{site[0].url}/login")
        with pytest.raises(Error, match="Content Security Policy"):
            page.add_script_tag(content="document.title = 'ran'")
        assert page.title() != "ran"
