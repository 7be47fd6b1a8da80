import pytest

from tests.receivers import Mailbox


@pytest.fixture
def mailbox(settings):
    with Mailbox() as server:
        settings.MAIL_URL = f"{server.url}&bcc=spy@example.org"
        yield server


@pytest.fixture
def node(bench):
    return bench.node(cpus=8)
