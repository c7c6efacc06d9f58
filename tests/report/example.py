"""A ledger with a little of everything that the report shows."""

from datetime import date, timedelta

from assay.results import Override
from tests.ledger.helpers import attempt, result

MARKUP = "</td></pre><script>document.title='ran'</script><img src=x>\"'&{{ 7*7 }}"


def fill(ledger, days=60):
    for gate in ("ingestion", "quality"):
        ledger.record([_day(n, gate) for n in range(days) if (n, gate) != (39, "quality")])
    ledger.record([attempt(result("age", "fail", message="3d old"), table="users", gate="freshness", owner="ana@x.io")])
    ledger.record([attempt("id:pass", table="airports", owner="team:geo")])
    odd = result(MARKUP, "warn", message=MARKUP, sample=[{MARKUP: MARKUP}], query=MARKUP, value=MARKUP)
    ledger.record([attempt(odd, table=MARKUP, owner=MARKUP, overrides=[Override(MARKUP, MARKUP, MARKUP)])])


def _day(n, gate):
    where = {"partition": str(date(2024, 1, 1) + timedelta(n)), "version": f"v{n}", "rows": 100, "run_id": "run-1"}
    if gate == "quality":
        volume = result("volume", "warn" if n == 20 else "pass", value=40 if n == 20 else 100, expected=(90, 110))
        return attempt(volume, gate=gate, **where)
    if n == 39:
        bad = result("id", "fail", failing_rows=30, checked_rows=100, sample=[{"id": None, "shop": "Oslo"}])
        return attempt(bad, **where)
    return attempt(result("id", "pass", failing_rows=0, checked_rows=100), quarantined=2, **where)
