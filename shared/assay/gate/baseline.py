"""The totals that a large table's rules left with its last commit, and whether they still hold."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import TypeAdapter, ValidationError

from assay.checking.scope import Name
from assay.gate.loads.base import Decision, Load
from assay.gate.parents import Parents
from assay.judging.incremental import Baseline, Totals
from assay.partitions import Key
from assay.rules.references import Kind as References
from assay.storage import Write, protocol
from assay.storage.change import Difference
from assay.storage.layout import Place
from assay.storage.records import Mark, assay_version, digest

_METHOD = 1  # raise it when a rule comes to count other rows than it did


@dataclass
class _Stored:
    basis: str = ""
    totals: Totals = field(default_factory=Totals)
    parents: dict[str, Mark | None] = field(default_factory=dict)  # the version of each that the totals hold for


_JSON = TypeAdapter(_Stored)


def _basis(load: Load) -> str:
    """All but the rows that the totals depend on."""
    settings, columns = load.target.settings, sorted((each.name, each.native) for each in load.rows.columns)
    rules = [_METHOD, assay_version(), load.file.rules_hash]
    return digest([*rules, settings.timezone, sorted(settings.sensitive), columns])


class Known:
    """Of one load's table."""

    def __init__(self, load: Load) -> None:
        self.load, self.stored, self.why_not = load, _Stored(), "no totals are kept of it yet, or it was edited"
        self._parents = Parents(load.target)
        with suppress(ValidationError):  # there are none, or another release of Assay keeps them otherwise
            stored = _JSON.validate_json(load.target.storage.totals(load.target.place))
            self.why_not = "its rules or columns have changed"
            if stored.basis == _basis(load):
                self.stored, self.why_not = stored, ""

    @classmethod
    def of(cls, load: Load) -> "Known | None":
        """None where no totals are kept: a small table is as quickly scanned."""
        wanted = load.judges_table or (load.in_place and any(rule.judges_whole for rule in load.rules))
        return cls(load) if wanted and load.size > protocol.SMALL else None

    def baseline(self, keys: Collection[Key]) -> Baseline:
        load = self.load
        return Baseline(
            self.stored.totals,
            lambda kept: None if self.why_not else load.increment(keys, kept),
            self._moved,
            load.target.keep,
            load.judges_table,
            self.why_not or "the change is not known, or has other columns",
        )

    def _is_candidate(self, place: Place) -> bool:
        return place.layer == self.load.context.layer and place.table in self.load.context.candidates

    def _moved(self, name: Name) -> Difference | None:
        if (place := self._parents.place(name)) is None:
            return None
        since = self.stored.parents.get(str(place))
        if not self._is_candidate(place):
            return self._parents.changes(place, since)
        return self.load.context.differences.get(place.table) if since and since == self._parents.mark(place) else None

    def note(self, decision: Decision, write: Write, group: Mapping[str, Write]) -> None:
        """Gives a write the totals of its table, if that comes to be just as it was judged."""
        load, judgement, totals = self.load, decision.judgement, decision.judgement.totals
        if totals is None or set(decision.admitted) != set(judgement.results):
            return
        if load.stored and not load.judges_table and load.difference(decision.admitted, judgement.kept) is None:
            return
        parents = {}
        for rule in self.load.rules:
            if isinstance(rule, References) and rule.name in totals.rules and (at := self._parents.place(rule.to.name)):
                release = group[at.table].release if self._is_candidate(at) else None
                mark = release and self._parents.mark_of(at, release.version, release.id)
                parents[str(at)] = mark or self._parents.mark(at)
        stored = _Stored(_basis(self.load), totals, parents)
        if stored != self.stored or write.change or write.release:
            write.totals = _JSON.dump_json(stored).decode()
