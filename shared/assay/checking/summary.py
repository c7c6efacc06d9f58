"""One verdict for a rule over many partitions: the worst, with the counts added up."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from assay.partitions import Key
from assay.results import RANK, Result

_VERBS = {"warn": "Warns", "fail": "Fails", "error": "Cannot run"}


def summarise(verdicts: Iterable[tuple[Key, Sequence[Result]]]) -> list[Result]:
    by_rule: dict[str, list[tuple[Key, Result]]] = defaultdict(list)
    for key, results in verdicts:
        for result in results:
            by_rule[result.name].append((key, result))
    return [_summary(parts) for parts in by_rule.values()]


def _summary(parts: list[tuple[Key, Result]]) -> Result:
    key, worst = max(reversed(parts), key=lambda part: (RANK[part[1].status], part[1].failing_rows or 0))
    if len(parts) == 1 or worst.of_whole_table:
        return worst

    def total(field: str) -> int | None:
        counts = [count for _, result in parts if (count := getattr(result, field)) is not None]
        return sum(counts) if counts else None

    message = worst.message
    if key is not None and worst.status != "pass":
        alike = Counter(result.status for _, result in parts)[worst.status]
        message = f"{_VERBS[worst.status]} in {alike:,} of {len(parts):,} partitions. {key}: {message}"
    elif key is not None and message:
        message = f"{key}: {message}"
    return replace(
        worst,
        checked_rows=total("checked_rows"),
        failing_rows=total("failing_rows"),
        unknown_rows=total("unknown_rows"),
        value=total("value") if worst.kind == "row_count" else worst.value,
        message=message,
    )
