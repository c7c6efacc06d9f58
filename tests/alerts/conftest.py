import pytest

from tests.alerts.receivers import Webhook
from tests.ledger.helpers import ledger, ledger_url, local_ledger  # noqa: F401


@pytest.fixture
def webhook(monkeypatch):
    """A receiver of every alert."""
    with Webhook() as server:
        monkeypatch.setenv("ASSAY_ALERT_URL", server.url)
        yield server
