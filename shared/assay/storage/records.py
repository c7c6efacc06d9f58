"""What the warehouse records of each gated table. A record is committed with the rows that it describes.

Records are JSON, so that a later Assay can add keys and an earlier one still read them. Format 2 marks a state that the
first release would get wrong, and so makes it refuse the table.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from importlib.metadata import version
from typing import Any, Literal, TypeVar

from pydantic import TypeAdapter

from assay.columns import Column
from assay.errors import WarehouseError
from assay.partitions import Key
from assay.results import Override

FORMAT = 2
EVERY_RULE = "*"
RELOAD = "* a load"  # in place of a rule, where a slice lacks rows that only the source can give

Mark = tuple[int, str]  # a version and its release's id, since a table that is begun anew counts from 1 again


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:16]


@cache
def assay_version() -> str:
    return version("assay")


@dataclass(frozen=True)
class Undone:
    """The raw rows that were published last before a rollback."""

    kept: str
    delivered: str
    deliveries: list[int]
    read: int
    resorted: bool = False  # the rules had changed, and let other rows through
    is_whole: bool = False  # it stands for all partitions, since the restored version was partitioned otherwise

    @classmethod
    def of_whole(cls, index: "VersionIndex") -> "Undone":
        slices = index.current.values()
        deliveries = sorted({number for each in slices for number in each.deliveries})
        delivered = digest(sorted(each.delivered for each in slices))
        return cls(index.content(), delivered, deliveries, max(each.read for each in slices), is_whole=True)

    def covers(self, delivered: str, deliveries: Sequence[int]) -> bool:
        """Whether a replace has had no new delivery since."""
        return delivered == self.delivered or set() < set(deliveries) <= set(self.deliveries)


@dataclass
class Slice:
    """A table without partitions, or one partition: its current rows, or rows that were blocked."""

    table: str
    partition: Key
    state: Literal["current", "blocked"]
    id: str  # a publication has the id of the raw slice that it publishes
    at: datetime
    changed_at: datetime  # when this id became current
    rules_hash: str
    complete: bool  # every rule of the gate ran, and none blocks
    rows: int  # where raw accumulates, those of the last load
    quarantined: int
    sensitive: list[str]
    timezone: str
    partitioning: dict[str, str] | None
    load: str = "replace"
    columns: list[str] = field(default_factory=list)  # ingestion: those that the batch had
    inputs: str = ""  # quality: all that the attempt depended on; a held batch has one when it is due again
    files: list[list[str]] = field(default_factory=list)  # a held batch's digests and URLs
    blockers: list[str] = field(default_factory=list)
    overrides: list[Override] = field(default_factory=list)

    content: str = ""  # the same whenever the gate is offered the same rows
    aside: str = ""  # a checksum of those that it set aside
    checksum: str = ""  # ingestion: of the rows offered, to tell whether `content` stays
    delivered: str = ""  # the content that the source gave, whatever was replayed or set aside since
    deliveries: list[int] = field(default_factory=list)
    brought: dict[str, int] = field(default_factory=dict)  # a replaced partition's rows, by their file
    read: int = 0  # the version of the raw table in which this slice last changed
    edited: int = 0  # the version of the raw table that took in an edit by hand
    unjudged: list[str] = field(default_factory=list)  # the rules that an incomplete slice waits for
    batch: str = ""  # a held append or merge keeps this while its files are corrected
    shape: list[Column] = field(default_factory=list)  # of held rows
    undone: Undone | None = None
    own_inputs: str = ""  # quality, of a partition: `inputs` without the tables that its rules read
    parents: dict[str, Mark | None] = field(default_factory=dict)  # of a partition: those tables, as it was judged
    judged_by: str = ""  # the version of Assay, since a later one may correct a rule

    def __post_init__(self) -> None:
        self.content = self.content or self.id
        self.delivered = self.delivered or self.content

    @property
    def format(self) -> int:
        return 2 if self.undone or self.batch or (self.partitioning and self.load != "replace") else 1

    @property
    def kept(self) -> str:
        """The same whenever the rows that went on are."""
        return digest([self.content, self.aside]) if self.aside else self.content


@dataclass(frozen=True)
class Build:
    """What a model was last built from, whether or not the result passed."""

    sql: str  # a digest of the query, and of how its result is stored
    inputs: dict[str, str]  # the mark of each table that it read
    rules_hash: str
    failed: bool = False  # the query could not run
    restored: bool = False  # the model was rolled back since


@dataclass(frozen=True)
class Cursor:
    """How far a delivery read its source."""

    column: str
    value: str | None  # the greatest, as text; None where it must not be resumed from
    resumes: int  # the delivery from whose value it was read, or 0


@dataclass(frozen=True)
class Withdrawing:
    """A wish to take deliveries out of a direct table, until the table has passed its rules without them."""

    deliveries: list[int]
    whole_file: bool
    who: str
    reason: str


@dataclass
class Head:
    """A table's newest version, and what else holds for all its slices."""

    table: str
    version: int = 0
    oldest: int = 0  # the earliest version that history still reaches
    slices: str = ""  # a digest, which shows whether the first release has written since
    rows: int = 0
    checksum: str = ""  # of a small table, to notice edits by hand
    load: str = "replace"
    key: list[str] = field(default_factory=list)
    rules: dict[str, str] = field(default_factory=dict)  # ingestion: a digest of each blocking rule in force
    sensitive: list[str] = field(default_factory=list)  # ingestion: columns that a withdrawal brought back
    rolled_back: list[int] = field(default_factory=list)  # quality: deliveries that must not return by themselves
    keep_versions: str = ""
    publish_group: str = ""
    release: str = ""  # the id of that version's release
    location: str = ""  # that owns the table
    owner: str = ""
    team: str = ""  # whose schema holds the tables beside it
    direct: bool = False  # published straight from its source
    hidden: list[str] = field(default_factory=list)  # the sensitive columns, so that models notice a new one
    withdrawing: list[Withdrawing] = field(default_factory=list)
    build: Build | None = None
    attempted: str = ""  # a digest of all that a model's last run depended on
    offered: str = ""  # a digest of the files that a replace last loaded in full, and of what became of them
    listing: str = ""  # a digest of the files of an append or merge, when none was left to load
    expired: int = 0  # the oldest version when deliveries were last expired
    offers_withdrawn: bool = False  # the source may still hold a withdrawn delivery, which the first release would load
    format: int = 1

    @property
    def mark(self) -> str:
        """Changes with each version, and differs for a table that was dropped and begun anew."""
        return f"{self.version}:{self.release}"


@dataclass
class Release:
    """How a table came to one version. Those of a group's tables that were committed together share an id."""

    table: str
    version: int
    id: str
    at: datetime
    kind: Literal["delivery", "replay", "publication", "withdrawal", "rollback", "repair", "found", "edited"]
    rules_hash: str = ""
    overrides: list[Override] = field(default_factory=list)
    deliveries: list[int] = field(default_factory=list)  # loaded, or withdrawn
    read: dict[str, int] = field(default_factory=dict)  # the versions of its input, and of the tables that rules read
    group: dict[str, int] = field(default_factory=dict)  # the version that each other member had before
    before: dict[str, Slice | None] = field(default_factory=dict)  # by partition, the slices that it replaced
    restores: int | None = None
    entered: list[int] = field(default_factory=list)  # a direct append or merge: the deliveries that became loaded
    left: list[int] = field(default_factory=list)  # and those that ceased to be
    who: str = ""
    reason: str = ""

    # The storage fills these in.
    rows: int = 0
    added: int = 0
    removed: int = 0
    columns: list[Column] = field(default_factory=list)
    undo: Literal["first", "changes", "copy", "lost"] = "lost"  # how to get the version before
    epoch: int = 0  # the version since which no column was retyped or dropped
    whole: bool = False  # its history holds all rows of the version before
    snapshots: list[int] = field(default_factory=list)  # on Iceberg, the table's before its change and after it
    format: int = 1


@dataclass
class Delivery:
    """One content of one file, or what a function or database gave once."""

    table: str
    id: int
    url: str  # empty where the source is no file
    digest: str
    at: datetime
    state: Literal["held", "loaded", "repeated", "superseded", "withdrawn"] = "held"
    size: int = 0
    stamp: str | None = None  # while the file keeps it, it is not read again
    checksum: str = ""  # of its rows, in whatever form they were saved
    rows: int | None = None  # None where it could not be read
    columns: list[str] = field(default_factory=list)
    conventions: dict[str, str] = field(default_factory=dict)
    continues: int | None = None  # the delivery that its file has grown from, or that it repeats
    replaces: list[int] = field(default_factory=list)  # loaded deliveries that it corrects
    completes: bool = False  # they are its own file, read too early
    problem: str = ""  # that blocks it, whatever the rules say
    version: int = 0  # of the raw table, that first had it
    untraced: str = ""  # why its rows cannot be told from the others
    cursor: Cursor | None = None
    format: int = 1

    @property
    def name(self) -> str:
        return f"{self.url.rpartition('/')[2]} (delivery {self.id})" if self.url else f"delivery {self.id}"

    @property
    def described(self) -> str:
        return f"the withdrawn {self.name}" if self.state == "withdrawn" else self.name


Record = TypeVar("Record", Slice, Head, Release, Delivery)


_ADAPTERS: dict[type, TypeAdapter[Any]] = {kind: TypeAdapter(kind) for kind in (Slice, Head, Release, Delivery)}


def to_json(record: Record) -> str:
    return json.dumps({"format": record.format, **_ADAPTERS[type(record)].dump_python(record, mode="json")})


def from_json(kind: type[Record], text: str) -> Record:
    record = json.loads(text)
    if record["format"] > FORMAT:
        raise WarehouseError(f"{record['table']} was written by a newer Assay, in format {record['format']}.")
    return _ADAPTERS[kind].validate_python(record)


@dataclass
class VersionIndex:
    """One table's records in one layer."""

    head: Head
    current: dict[Key, Slice] = field(default_factory=dict)
    blocked: list[Slice] = field(default_factory=list)

    def copy(self) -> "VersionIndex":
        """Records are replaced, never changed, so the two can share them."""
        return VersionIndex(self.head, dict(self.current), list(self.blocked))

    @property
    def newest(self) -> Slice | None:
        return max(self.current.values(), key=lambda each: each.at, default=None)

    @property
    def changed_at(self) -> datetime | None:
        return max((each.changed_at for each in self.current.values()), default=None)

    @property
    def sensitive(self) -> list[str]:
        """As the last load said, and as any blocked since."""
        return sorted({name for each in (self.head, self.newest, *self.blocked) if each for name in each.sensitive})

    def overrides(self, key: Key, content: str) -> list[Override]:
        """An override admits the same rows, however often they are checked."""
        found = (each for each in (*self.blocked, self.current.get(key)) if each and each.partition == key)
        return next((each.overrides for each in found if each.content == content), [])

    def content(self) -> str:
        """Changes when the stored rows do, and not when the same rows are delivered or checked again."""
        return digest(sorted((key or "", each.kept, each.rows) for key, each in self.current.items()))

    def digest(self) -> str:
        """Changes whenever the first release rewrites a slice, since it drops the keys that it does not know."""
        facts = ((key or "", s.id, s.content, s.checksum, s.rows, s.read) for key, s in self.current.items())
        return digest(sorted(facts))

    @property
    def is_adopted(self) -> bool:
        return not self.current or self.head.slices == self.digest()
