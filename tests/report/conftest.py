from tests.ledger.helpers import ledger, ledger_url, local_ledger  # noqa: F401
from tests.support.browser import browser  # noqa: F401
