import pytest

from tests.operations.receivers import Mailbox, webhook_server


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def webhook():
    with webhook_server() as server:
        yield server


@pytest.fixture
def mailbox():
    return Mailbox()
