"""`assay suggest`: rules from the data itself, each with its evidence."""

from assay.suggest.suggestion import Suggestion
from assay.suggest.tables import suggest_for_files, suggest_for_warehouse

__all__ = ["Suggestion", "suggest_for_files", "suggest_for_warehouse"]
