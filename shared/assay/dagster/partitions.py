"""Partitions as Dagster sees them. Nothing else in Assay touches its partition API.

Assets are partitioned, and their checks are not: Dagster's partitioned checks are a preview, and a run over a range
leaves them unresolved. A check's result sums up the run's partitions, and the ledger holds each one's verdict.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any

import dagster as dg

from assay.gates.desk import Window
from assay.gates.traits import Traits
from assay.partitions import KEY_FORMATS, Calendar
from assay.results import Attempt
from assay.sql.literals import in_zone
from assay.tablefile import TableFile

FROM_TAG, TO_TAG = "assay/from", "assay/to"  # local dates, both included


def partitions_of(file: TableFile) -> dg.PartitionsDefinition | None:
    """With the same keys as Assay's own, up to the period that is under way."""
    calendar = Traits.of(file).calendar
    if calendar is None:
        return None
    every = calendar.partition.every
    common: dict[str, Any] = {"start_date": calendar.key_at(calendar.first), "fmt": KEY_FORMATS[every], "end_offset": 1}
    if calendar.partition.end:
        end = calendar.horizon(datetime.max.replace(year=9001, tzinfo=UTC))
        common |= {"end_date": calendar.key_at(end)} | ({"end_offset": 0} if end <= datetime.now(UTC) else {})
    if every == "hour":
        return dg.HourlyPartitionsDefinition(timezone="UTC", minute_offset=calendar.minute, **common)
    kind = dg.DailyPartitionsDefinition if every == "day" else dg.MonthlyPartitionsDefinition
    return kind(timezone=calendar.zone.key, **common)


def backfill_policy(files: Sequence[TableFile]) -> dg.BackfillPolicy | None:
    return dg.BackfillPolicy.single_run() if any(file.header.partition for file in files) else None


def _asked_by_dagster(context: dg.AssetExecutionContext, file: TableFile) -> tuple[Calendar, Window] | None:
    calendar = Traits.of(file).calendar
    if calendar is None or not (context.has_partition_key or context.has_partition_key_range):
        return None
    first, last = [context.partition_key] * 2 if context.has_partition_key else context.partition_key_range
    return calendar, (calendar.start_of(calendar.checked_key(first)), calendar.end_of(calendar.checked_key(last)))


def window(context: Any, file: TableFile, traits: Traits) -> Window | None:
    """The span of time that a run asks for, if it asks for any."""
    if isinstance(context, dg.AssetExecutionContext) and (asked := _asked_by_dagster(context, file)):
        return asked[1]
    tags = context.run.tags
    if traits.calendar is None or FROM_TAG not in tags:
        return None
    first, last = date.fromisoformat(tags[FROM_TAG]), date.fromisoformat(tags.get(TO_TAG, "9998-01-01"))
    end: datetime = in_zone(last + timedelta(days=1), traits.zone)
    return in_zone(first, traits.zone), end


def _metadata(attempts: Sequence[Attempt]) -> dict[str, Any]:
    facts: dict[str, Any] = {
        "rows": sum(a.rows or 0 for a in attempts),
        "quarantined": sum(a.quarantined for a in attempts),
    }
    if len(attempts) == 1:
        facts["version"] = attempts[0].version
        facts["warnings"] = ", ".join(r.name for r in attempts[0].results if r.status != "pass") or "none"
    return facts


def materializations(
    context: dg.AssetExecutionContext, file: TableFile, asset: dg.AssetKey, attempts: Sequence[Attempt]
) -> Iterator[dg.MaterializeResult]:
    """Records what went through the gate, and nothing else.

    A result stands for every partition that the run asked for, so where some were held back, or none were named,
    the others are logged one by one.
    """
    admitted = [attempt for attempt in attempts if attempt.outcome in ("loaded", "published")]
    if not admitted:
        return
    asked = _asked_by_dagster(context, file)
    if file.header.partition is None or (asked and len(admitted) == len(list(asked[0].keys_between(*asked[1])))):
        if file.header.partition or admitted[0].partition is None or any(attempt.changed for attempt in admitted):
            yield dg.MaterializeResult(asset_key=asset, metadata=_metadata(admitted))
        return
    for attempt in admitted:
        if attempt.changed or asked:
            context.log_event(
                dg.AssetMaterialization(asset, partition=attempt.partition, metadata=_metadata([attempt]))
            )
