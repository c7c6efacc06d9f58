"""What holds for a table in every location: its sensitive columns, its time zone and its partitions."""

from dataclasses import dataclass, replace
from functools import cached_property
from zoneinfo import ZoneInfo

from assay.columns import find_column, match_name
from assay.errors import RuleError
from assay.gates.versions import Records, Version
from assay.partitions import Calendar, Partition
from assay.tablefile import TableFile
from assay.warehouse import Relation


@dataclass(frozen=True)
class Traits:
    sensitive: tuple[str, ...] = ()
    timezone: str = "UTC"
    partition: Partition | None = None
    conflict: str | None = None

    @classmethod
    def of(cls, file: TableFile, recorded: Records | None = None) -> "Traits":
        """The file's own, or those recorded with the stored table, which the file may repeat but not contradict."""
        header, version = file.header, recorded and recorded.newest
        sensitive = tuple(dict.fromkeys([*file.sensitive, *(recorded.sensitive if recorded else [])]))
        if not version:
            return cls(sensitive, header.timezone or "UTC", header.partition)
        partition = Partition.model_validate(version.partitioning) if version.partitioning else None
        conflicts = [
            f"{file.document.origin} says `{key}: {said}`, but {file.table} was loaded with {loaded or 'none'}."
            for key, said, loaded in (
                ("timezone", header.timezone, version.timezone),
                ("partition", header.partition, partition),
            )
            if said and str(said).casefold() != str(loaded).casefold()
        ]
        return cls(sensitive, version.timezone, partition, " ".join(conflicts) or None)

    @cached_property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @cached_property
    def calendar(self) -> Calendar | None:
        return Calendar(self.partition, self.zone) if self.partition else None

    @property
    def partitioning(self) -> dict[str, str] | None:
        return {key: str(value) for key, value in self.partition if value} if self.partition else None

    def cuts_like(self, version: Version) -> bool:
        """Whether a recorded version's partition keys mean what ours do. `start` does not affect that."""

        def cut(partitioning: dict[str, str] | None, timezone: str) -> object:
            return partitioning and (partitioning["column"].casefold(), partitioning["every"], timezone)

        return cut(self.partitioning, self.timezone) == cut(version.partitioning, version.timezone)


def guarded(rows: Relation, sensitive: tuple[str, ...] | list[str]) -> Relation:
    names = (match_name(name, rows.names) for name in sensitive)
    return replace(rows, sensitive=rows.sensitive | {name for name in names if name})


def require_sensitive(file: TableFile, rows: Relation) -> None:
    """A misspelt sensitive column would be shown, so it stops every rule."""
    for name in file.sensitive:
        try:
            find_column(name, rows.columns, file.table)
        except RuleError as error:
            raise RuleError(f"sensitive: {error}") from None
