from tests.ledger.helpers import ledger, ledger_url, local_ledger  # noqa: F401
