"""The orders table, its planted defects and its thirty rules."""

from typing import Any, Literal

Failing = Literal["none", "few", "half"]

CUSTOMERS = 200_000
DEFECTS = 36  # rows spoilt for each rule
MAX_AGE_DAYS = 36_500  # the peers have no --now, so the rows must stay fresh by the real clock

SETS = {
    "status": ["placed", "paid", "packed", "shipped", "delivered", "returned"],
    "country": ["US", "GB", "DE", "FR", "NL", "SE", "ES", "IT", "JP", "BR"],
    "currency": ["USD", "EUR", "GBP", "JPY"],
}
RANGES = {
    "order_id": (1, 10**9),
    "customer_id": (1, 10**6),
    "amount": (0, 10_000),
    "discount": (0, 500),
    "quantity": (1, 100),
}
PATTERNS = {"email": r"[a-z0-9.]+@[a-z]+\.[a-z]+", "sku": r"[A-Z]{3}-[0-9]+"}
LENGTHS = {"email": (6, 60), "sku": (8, 10)}
COMPARISONS = {"discount_fits": ("discount", "amount"), "ships_later": ("created_at", "shipped_at")}  # left <= right
REQUIRED = ["order_id", "customer_id", "email", *SETS, "sku", "amount", "quantity", "created_at"]


def _one_of(column: str) -> str:
    return f"{SETS[column]}[1 + (hash(i, '{column}') % {len(SETS[column])})::int]"


def _email(row: str) -> str:
    return f"'user.' || (hash({row}) % 1000) || '.' || ({row}) || '@example.com'"


_CREATED = "timestamp '2024-01-01' + to_seconds((hash(i, 'created') % 31000000)::bigint)"
_COLUMNS = {
    "order_id": ("bigint", "i + 1"),
    "customer_id": ("bigint", f"1 + hash(i, 'customer') % {CUSTOMERS}"),
    "email": ("text", _email("i")),
    **{column: ("text", _one_of(column)) for column in SETS},
    "sku": ("text", "['ABC', 'KLM', 'XYZ'][1 + i % 3] || '-' || (10000 + hash(i, 'sku') % 90000)"),
    "amount": ("float8", "(5000 + hash(i, 'amount') % 95000) / 100"),
    "discount": ("float8", "hash(i, 'discount') % 5000 / 100"),
    "quantity": ("integer", "1 + hash(i, 'quantity') % 20"),
    "created_at": ("timestamp", _CREATED),
    "shipped_at": ("timestamp", f"{_CREATED} + to_hours((1 + hash(i, 'shipped') % 96)::bigint)"),
}
_DEFECTS = {
    **{f"not_null_{column}": {column: "NULL"} for column in REQUIRED},
    "unique_order_id": {"order_id": "i"},  # that of the row before, which is never spoilt
    "unique_email": {"email": _email("i - 1")},
    **{f"in_set_{column}": {column: "'??'"} for column in SETS},
    "between_order_id": {"order_id": "-i"},
    "between_customer_id": {"customer_id": "-1"},
    "between_amount": {"amount": "20000"},
    "between_discount": {"discount": "-1"},
    "between_quantity": {"quantity": "0"},
    "matches_email": {"email": "'nobody.' || i"},
    "matches_sku": {"sku": "'abc-12345'"},
    "length_email": {"email": f"repeat('x', 60) || {_email('i')}"},
    "length_sku": {"sku": "'ABC-1'"},
    "discount_fits": {"discount": "400", "amount": "100"},
    "ships_later": {"shipped_at": "timestamp '2023-01-01'"},
    "references_customer_id": {"customer_id": f"{CUSTOMERS} + 1 + i % 1000"},
}
COLUMN_TYPES = ", ".join(f"{column} {kind}" for column, (kind, _) in _COLUMNS.items())
CUSTOMERS_QUERY = f"SELECT i AS customer_id FROM range(-1, {CUSTOMERS + 1}) AS rows(i)"


def _gap(rows: int, failing: Failing) -> int:
    """Every so many rows one is spoilt, for each rule in turn."""
    return {"none": rows + 1, "few": rows // (DEFECTS * len(_DEFECTS)), "half": 2}[failing]


def orders_query(rows: int, failing: Failing = "few") -> str:
    """For DuckDB. Every value follows from its row's number, so each run checks the same table."""
    gap, values = _gap(rows, failing), []
    for column, (kind, value) in _COLUMNS.items():
        spoilt = (f"WHEN {at} THEN {d[column]}" for at, d in enumerate(_DEFECTS.values()) if column in d)
        values.append(f"CASE defect {' '.join(spoilt)} ELSE ({value})::{kind} END::{kind} AS {column}")
    defect = f"CASE WHEN i % {gap} = {gap - 1} THEN i // {gap} % {len(_DEFECTS)} END"
    return f"SELECT {', '.join(values)} FROM (SELECT i, {defect} AS defect FROM range({rows}) AS rows(i))"


def planted(rows: int, failing: Failing = "few") -> dict[str, int]:
    """The failing rows that each row rule must report. Both rows of a repeated key count."""
    spoilt = rows // _gap(rows, failing)
    return {
        name: len(range(at, spoilt, len(_DEFECTS))) * (2 if name.startswith("unique") else 1)
        for at, name in enumerate(_DEFECTS)
    }


def rules() -> list[dict[str, Any]]:
    return [
        *({"not_null": column} for column in REQUIRED),
        {"unique": "order_id"},
        {"unique": "email"},
        *({"in_set": column, "values": values} for column, values in SETS.items()),
        *({"between": column, "min": low, "max": high} for column, (low, high) in RANGES.items()),
        *({"matches": column, "pattern": pattern} for column, pattern in PATTERNS.items()),
        *({"length": column, "min": low, "max": high} for column, (low, high) in LENGTHS.items()),
        *({"expression": f"{left} <= {right}", "name": name} for name, (left, right) in COMPARISONS.items()),
        {"references": "customer_id", "to": "customers.customer_id"},
        {"row_count": {"min": 1}},
        {"metric": "avg(amount)", "min": 100, "max": 2000, "name": "mean_amount"},
        {"freshness": "created_at", "max_age": f"{MAX_AGE_DAYS}d"},
    ]


def more_rules(count: int) -> list[dict[str, Any]]:
    """Rules that differ from each other, and that every row passes."""
    kinds = [("between", column, -(10**10)) for column in RANGES] + [("length", column, 0) for column in LENGTHS]
    chosen = (kinds[at % len(kinds)] for at in range(count))
    return [
        {kind: column, "min": low, "max": 10**9 + at, "name": f"rule_{at}"}
        for at, (kind, column, low) in enumerate(chosen)
    ]


def tenfold_rules() -> list[dict[str, Any]]:
    """The thirty rules and nine copies, each copy with a `where` of its own, which leaves every row."""
    copies = [
        rule | {"name": f"copy_{copy}_{at}", "where": f"coalesce(quantity, 0) < {1000 + copy}"}
        for copy in range(9)
        for at, rule in enumerate(rules())
    ]
    return [*rules(), *copies]


def tenfold_planted(rows: int) -> dict[str, int]:
    counts = planted(rows)
    return counts | {f"copy_{copy}_{at}": count for copy in range(9) for at, count in enumerate(counts.values())}
