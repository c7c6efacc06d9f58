"""The source of a table that is replaced: all that it holds is one batch."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlglot import exp

from assay.errors import RuleError, SourceError
from assay.inputs.arrivals import Arrival, Source
from assay.inputs.batch import Batch, Target
from assay.partitions import by_partition
from assay.sql import build
from assay.storage import rows
from assay.storage.quarantine import REASONS
from assay.storage.records import RELOAD, Delivery, Slice, VersionIndex, digest
from assay.warehouse import Relation


def batches(target: Target) -> Iterator[Batch]:
    try:
        batch = _batch(target, Source(target))
    except (SourceError, RuleError) as error:
        batch = Batch("source", error=error)
    yield batch


def _batch(target: Target, source: Source) -> Batch:
    if unchanged := _as_stored(target, source):
        return unchanged
    going = {number for wish in target.index.head.withdrawing for number in wish.deliveries}
    withdrawn = {
        each.digest: each for each in target.deliveries.values() if each.state == "withdrawn" or each.id in going
    }
    found = _as_known(target, source.arrivals())
    arrivals = [each for each in found if each.delivery.digest not in withdrawn]
    left_out = [each.delivery for each in found if each.delivery.digest in withdrawn]
    remarks = [f"{withdrawn[each.digest].name} was withdrawn." for each in left_out]
    standing = [each for each in _standing_in(target, left_out) if each.id not in going]
    settled = all(each.delivery.state == "loaded" for each in arrivals)
    if not arrivals or (standing and settled and not any(RELOAD in s.unjudged for s in target.index.current.values())):
        return Batch("source", remarks=remarks)
    staged = source.stage([source.number(each) for each in arrivals])
    batch = Batch("source", staged.rows, staged.deliveries, keys=staged.keys)
    batch.warnings, batch.remarks = list(staged.reading.notes), [*remarks, *staged.reading.skipped]
    batch.offered = "" if left_out or batch.warnings or target.window else source.listing
    if standing and target.settings.partitioning is None:
        batch.problems.append(
            f"The rows of {standing[0].name} would go, since its file now holds what was withdrawn. "
            "Mend or remove that file, or let them go with `assay override`."
        )
    return batch


def offered_mark(listing: str, index: VersionIndex) -> str:
    """While the table's head has this, the table and its quarantine hold all that these files would give."""
    return digest([listing, index.content()])


def _as_stored(target: Target, source: Source) -> Batch | None:
    """Files that have not changed are not read again. Their rows are judged from where they are stored."""
    index, stored, cut = target.index, target.stored, target.settings.partitioning
    if not (source.listing and stored and index.newest) or index.blocked or target.window or index.head.withdrawing:
        return None
    last = index.newest.at
    slices = [each for each in index.current.values() if each.at == last]
    if index.head.offered != offered_mark(source.listing, index) or any(
        s.undone or RELOAD in s.unjudged for s in slices
    ):
        return None
    if not target.settings.same_partitioning(index.newest):
        return None
    if cut and set(index.newest.columns) != set(stored.names):  # the files may lack a column that a rule needs
        return None
    keys, stored = sorted((each.partition for each in slices), key=str), _in_order(stored, index.newest.columns)
    found, aside = cut.within(target.engine, stored, keys) if cut else stored, None
    if any(each.quarantined for each in slices) and not (aside := _as_set_aside(target, stored, slices)):
        return None
    return Batch("source", rows.union(found, aside), keys=keys if cut else None, offered=source.listing, unchanged=True)


def _in_order(stored: Relation, names: Sequence[str]) -> Relation:
    """As the files have the columns, since a checksum depends on their order."""
    places = {name: at for at, name in enumerate(names)}
    return replace(stored, columns=tuple(sorted(stored.columns, key=lambda each: places.get(each.name, len(places)))))


def _as_set_aside(target: Target, stored: Relation, slices: Sequence[Slice]) -> Relation | None:
    """The quarantined rows of these slices. None if any has expired, or was retyped or edited by hand."""
    engine, cut, found = target.engine, target.settings.partitioning, target.side("quarantine")
    if found is None or not set(stored.columns) <= set(found.columns):
        return None
    found = cut.within(engine, found, [each.partition for each in slices]) if cut else found
    checksum = exp.Sum(this=engine.row_hash([*stored.cells(), build.column(REASONS)]))
    sums = by_partition(engine, cut, found, build.count_rows(), checksum)
    recorded = {each.partition: (each.quarantined, each.aside) for each in slices if each.quarantined}
    return found if {key: (count, str(total)) for key, (count, total) in sums.items()} == recorded else None


def _as_known(target: Target, arrivals: list[Arrival]) -> list[Arrival]:
    """The same content under the same path is the same delivery."""
    known = {(each.url, each.digest): each for each in target.deliveries.values()}
    for arrival in arrivals:
        seen = arrival.delivery
        if same := known.get((seen.url, seen.digest)):
            arrival.delivery = replace(same, stamp=seen.stamp, size=seen.size)
    return arrivals


def _standing_in(target: Target, withdrawn: Sequence[Delivery]) -> list[Delivery]:
    """The earlier contents of withdrawn files, which the table has in their place and the source has not."""
    urls = {each.url for each in withdrawn}
    return [each for each in target.deliveries.values() if each.state == "loaded" and each.url in urls]
