from urllib.parse import urlsplit

import pytest
from django.test import Client

from gridconsole.accounts.sign_on import config
from tests.identity_provider import IdentityProvider


class Site:
    """This process's console, pointed at a provider."""

    def __init__(self, provider, settings):
        self._settings = settings
        self.use(provider)

    def use(self, provider, kind="confidential"):
        self.provider, self.variables = provider, provider.variables
        provider.register(self._settings.PUBLIC_URL, kind)
        self.configure()

    def configure(self, **changes):
        self.variables |= {config.PREFIX + name: value for name, value in changes.items()}
        self._settings.SIGN_ON = config.read(self.variables)

    def way_back(self, browser, subject, **query):
        """Goes as far as the address to which the provider sends the browser."""
        parts = urlsplit(self.provider.answer(browser.get("/sign-in/provider", query).url, subject))
        return f"{parts.path}?{parts.query}"

    def sign_in(self, subject, *name_and_groups, **claims):
        """The console's answer. Its `client` is the browser."""
        if name_and_groups or claims:
            self.provider.knows(subject, *name_and_groups, **claims)
        browser = Client()
        return browser.get(self.way_back(browser, subject))

    def who(self, subject, *name_and_groups, **claims):
        """The name and the role that they get, if they are let in."""
        me = self.sign_in(subject, *name_and_groups, **claims).client.get("/api/v1/me").json()
        return (me["name"], me["role"]) if "name" in me else None


@pytest.fixture
def site(settings, pool):
    with IdentityProvider() as provider:
        yield Site(provider, settings)
