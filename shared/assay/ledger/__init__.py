"""The ledger: every verdict, the incidents that follow from them, and the alerts waiting to be sent."""

from assay.ledger.incidents import Incident
from assay.ledger.ledger import Ledger

__all__ = ["Incident", "Ledger"]
