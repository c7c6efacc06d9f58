"""What people do to the gates by hand: override a block, and drop a table that was retired."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from assay.errors import AssayError, did_you_mean
from assay.gates import versions
from assay.gates.layout import LAYERS, PUBLISHED, RAW, Layer, Side, existing
from assay.results import Override
from assay.warehouse import Store


def override(
    store: Store, layers: Sequence[Layer], table: str, wishes: Sequence[Override], partition: str | None
) -> Layer:
    """Puts the overrides on a blocked version's record. Its gate honours them when it next judges that version."""
    rules = {wish.rule for wish in wishes}
    blocking: set[str] = set()
    for layer in layers:
        with layer.lock(store, table):
            blocked = [v for key, v in versions.read(store, layer, table).blocked.items() if partition in (None, key)]
            blocking.update(name for version in blocked for name in version.blockers)
            chosen = [version for version in blocked if rules <= set(version.blockers)]
            if len(chosen) > 1:
                keys = sorted(str(version.partition) for version in chosen)
                listed = ", ".join(keys[:10]) + (", …" if len(keys) > 10 else "")
                raise AssayError(
                    f"{len(keys)} partitions of {table} are blocked so; choose with --partition: {listed}."
                )
            if chosen:
                earlier = [each for each in chosen[0].overrides if each.rule not in rules]
                with store.transaction():  # without its inputs, the version is pending again
                    versions.write(store, layer, [replace(chosen[0], overrides=[*earlier, *wishes], inputs="")])
                return layer
    if not blocking:
        where = f"Partition {partition} of {table}" if partition else table
        raise AssayError(f"{where} has no blocked version to admit. A source that could not be read leaves none.")
    hint = "".join(did_you_mean(rule, blocking) for rule in rules - blocking)
    raise AssayError(
        f"No version of {table} is blocked by {' and '.join(sorted(rules))}, but by {', '.join(sorted(blocking))}.{hint}"
    )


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
