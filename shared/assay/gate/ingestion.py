"""The gate as ingestion sets it: from a table's source into `raw`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import zip_longest

from assay.gate import ownership
from assay.gate.context import Run
from assay.gate.feed import Feed
from assay.gate.passing import pass_through
from assay.inputs.batch import Origin, Target
from assay.project.groups import parents_in
from assay.project.settings import TableSettings
from assay.project.tablefile import TableFile
from assay.results import Attempt
from assay.storage import Storage
from assay.storage.books import Entry
from assay.storage.layout import RAW

Attempts = dict[TableFile, list[Attempt]]


def announce(storage: Storage, files: Sequence[TableFile]) -> str:
    """Notes that these tables are about to be loaded, so that their groups wait. Returns the note's mark."""
    mark = datetime.now(UTC).isoformat(timespec="microseconds")
    storage.note(RAW, [Entry("loading", [(file.table.casefold(), mark, "") for file in files])])
    return mark


def target_of(storage: Storage, file: TableFile, run: Run) -> Target:
    refused = ownership.is_anothers(storage.engine, RAW.place(file.table), file, run.location)
    settings = TableSettings.of(file) if refused else run.settings(file, "ingestion")
    return Target(storage, RAW.place(file.table), file, settings, run.clock(), run.window, run.location)


def load(storage: Storage, group: Mapping[TableFile, Run], origin: Origin = "source", mark: str = "") -> Attempts:
    """An attempt for each batch and partition. Raises WarehouseError or LedgerError, with `raw` as it was.

    A group has several tables only where they refer to each other. `mark` is that of an earlier `announce`.
    """
    mark = mark or (announce(storage, list(group)) if origin == "source" else "")
    targets = [target_of(storage, file, run) for file, run in group.items()]
    pins = [RAW.place(name) for name in sorted({name for file in group for name in parents_in(file, RAW)})]
    names = [file.table.casefold() for file in group]
    attempts: Attempts = defaultdict(list)
    with storage.lease([target.place for target in targets]):
        feeds = [Feed(ownership.claim(target), group[target.file], origin, names) for target in targets]
        for stage in (Feed.deliveries, Feed.rechecks):
            for offered in zip_longest(*map(stage, feeds)):
                offers = [offer for offer in offered if offer]
                for offer, own in zip(offers, pass_through(offers, pins), strict=True):
                    attempts[offer.target.file] += own
        for feed in feeds:
            attempts[feed.target.file] = attempts[feed.target.file] or feed.idle()
        if mark:
            storage.note(RAW, [feed.ending(mark) for feed in feeds])
    return attempts
