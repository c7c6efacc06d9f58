"""The gated tables that rules read: which version each is at, and how it has changed since an earlier one."""

from contextlib import suppress
from dataclasses import dataclass, field

from assay.checking.scope import Name, folded
from assay.errors import QueryError
from assay.inputs.batch import Target
from assay.storage import books
from assay.storage.change import Difference
from assay.storage.layout import LAYERS, Place
from assay.storage.records import Mark, digest


def spelt(name: Name) -> str:
    return ".".join(folded(name))


@dataclass
class Parents:
    """Within one snapshot. Whatever this login may not read counts as unknown."""

    target: Target
    _marks: dict[Place, Mark | None] = field(default_factory=dict)

    def place(self, name: Name) -> Place | None:
        """None for a table that no gate guards."""
        *schema, table = folded(name)
        layer = LAYERS.get(schema[-1]) if schema else self.target.place.layer  # type: ignore[call-overload]
        with suppress(QueryError):
            return books.locate(self.target.engine, layer, table) if layer and not schema[1:] else None
        return None

    def mark(self, place: Place | None) -> Mark | None:
        """None unless the table is just as its gate left it."""
        if place and place not in self._marks:
            self._marks[place] = None
            with suppress(QueryError):
                index = books.index(self.target.engine, place)
                if index.current and index.is_adopted and self.target.storage.is_intact(place, index):
                    self._marks[place] = self.mark_of(place, index.head.version, index.head.release)
        return self._marks[place] if place else None

    def marks(self) -> dict[str, Mark | None]:
        """Of the tables that the rules read."""
        return {spelt(name): self.mark(self.place(name)) for name in self.target.file.parents}

    def mark_of(self, place: Place, version: int, release: str) -> Mark:
        """With the table's stamp, since its history does not show what was done past its triggers."""
        stamp = self.target.storage.stamp(place)
        return version, digest([release, stamp]) if stamp else release

    def changes(self, place: Place, since: Mark | None) -> Difference | None:
        storage = self.target.storage
        if since is None or (now := self.mark(place)) is None:
            return None
        if since == now:
            return Difference(None, None)
        with suppress(QueryError):
            then = books.releases(self.target.engine, place, since[0] - 1)[:1]
            if [self.mark_of(place, each.version, each.id) for each in then] != [since]:
                return None
            if (moved := storage.changes(place, since[0])) is not None:
                return moved
            if old := storage.read(place, since[0]):
                return Difference(storage.read(place), old)
        return None
