"""What people do to the gates by hand: override a block, and drop a table that was retired."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from assay.errors import AssayError, did_you_mean
from assay.gates import versions
from assay.gates.layout import LAYERS, PUBLISHED, RAW, Layer, Side, existing
from assay.gates.versions import Version
from assay.results import Override
from assay.warehouse import Store


def _excused(version: Version, wishes: Sequence[Override]) -> Version:
    """Without its inputs, the version is pending again."""
    by_rule = {each.rule: each for each in (*version.overrides, *wishes)}
    return replace(version, overrides=list(by_rule.values()), inputs="")


def override(
    store: Store, layers: Sequence[Layer], table: str, wishes: Sequence[Override], partition: str | None
) -> Layer:
    """Puts the overrides on a blocked version's record. Its gate honours them when it next judges that version."""
    rules = {wish.rule for wish in wishes}
    blocking: set[str] = set()
    for layer in layers:
        with layer.lock(store, table):
            records = versions.read(store, layer, table)
            blocked = [version for key, version in records.blocked.items() if partition in (None, "all", key)]
            blocking.update(name for version in blocked for name in version.blockers)
            chosen = [version for version in blocked if rules <= set(version.blockers)]
            if len(chosen) > 1 and partition is None:
                keys = sorted(str(version.partition) for version in chosen)
                listed = ", ".join(keys[:10]) + (", …" if len(keys) > 10 else "")
                raise AssayError(
                    f"That blocks {len(keys)} partitions of {table}; give --partition all, or one of {listed}."
                )
            if chosen:
                with store.transaction():
                    versions.write(store, layer, [_excused(version, wishes) for version in chosen])
                return layer
    if not blocking:
        where = f"Partition {partition} of {table}" if partition else table
        raise AssayError(f"{where} has no blocked version to admit. A source that could not be read leaves none.")
    asked, actual = " and ".join(sorted(rules)), ", ".join(sorted(blocking))
    hint = "".join(did_you_mean(rule, blocking) for rule in rules - blocking)
    raise AssayError(f"No version of {table} is blocked by {asked}, but by {actual}.{hint}")


def drop(store: Store, table: str) -> list[str]:
    """Drops a table's rows and records from both layers, all or none, and names what went."""
    dropped = []
    with RAW.lock(store, table), PUBLISHED.lock(store, table), store.transaction():
        for layer in LAYERS.values():
            for place in (layer.data(table), *(layer.side(side, table) for side in get_args(Side))):
                if found := existing(store, place):
                    store.drop(found.table)
                    dropped.append(f"{place.db}.{place.name}")
            for book in map(layer.book, ("versions", "files")):
                if existing(store, book):
                    store.delete(book, versions.of_table(table))
    return dropped
