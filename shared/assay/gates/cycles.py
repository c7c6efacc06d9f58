"""Lets tables that refer to each other through a gate for the first time, when each would wait for the other.

A table of the circle that is not there yet is stood in for by its own candidate rows, and only if every such
candidate passes its rules beside the others.
"""

from collections.abc import Callable
from functools import cache

from assay.checking.judging import judge
from assay.checking.scope import Name, Scope, folded
from assay.errors import AssayError, RuleError
from assay.gates.deciding import by_partition
from assay.gates.desk import Desk
from assay.gates.tables import find_stored
from assay.gates.traits import Traits, guarded
from assay.sql import build
from assay.tablefile import TableFile
from assay.warehouse import Relation

Candidate = Callable[[TableFile], tuple[Relation, Traits]]


def _ancestors(desk: Desk, file: TableFile) -> set[TableFile]:
    found: set[TableFile] = set()
    unseen = [file]
    while unseen:
        parents = {desk.run.peers.get(folded(name)) for name in unseen.pop().parents}
        new = [parent for parent in parents - found if parent and not parent.in_place]
        found.update(new)
        unseen += new
    return found


def allow_stand_ins(desk: Desk, own: Relation, candidate: Candidate) -> None:
    @cache
    def circle() -> list[TableFile]:
        mutual = [peer for peer in _ancestors(desk, desk.file) - {desk.file} if desk.file in _ancestors(desk, peer)]
        return [peer for peer in mutual if not find_stored(desk.warehouse, peer.name, desk.layer)]

    @cache
    def proven() -> dict[Name, Relation]:
        offered = {peer: candidate(peer) for peer in circle()}
        rows = {folded(peer.name): guarded(found, traits.sensitive) for peer, (found, traits) in offered.items()}
        rows[folded(desk.file.name)] = guarded(own, desk.traits.sensitive)
        kept = {}
        for peer, (_, traits) in offered.items():
            judgement = judge(peer.rules, _trial(desk, peer, traits, rows))
            if blocker := next((r for results in judgement.results.values() for r in results if r.blocks), None):
                raise RuleError(f"{peer.table} does not pass its rule {blocker.name}")
            kept[folded(peer.name)] = judgement.kept
        return kept

    def stand_in(name: Name) -> Relation | None:
        if desk.run.peers.get(folded(name)) not in circle():
            return None
        try:
            return proven()[folded(name)]
        except AssayError as error:
            raise RuleError(
                f"{name[0]} and {desk.file.table} refer to each other, so both must pass at first: {error}"
            ) from None

    desk.stand_in = stand_in


def _trial(desk: Desk, peer: TableFile, traits: Traits, rows: dict[Name, Relation]) -> Scope:
    other = Desk(desk.warehouse, peer, desk.gate, desk.layer, traits, desk.run)
    other.stand_in = lambda name: rows.get(folded(name))
    own, calendar = rows[folded(peer.name)], traits.calendar
    if calendar:
        own = own.where(calendar.spans(desk.warehouse, own, calendar.first, calendar.horizon(desk.now)))
    keys = tuple(by_partition(desk.warehouse, calendar, own, build.count_rows()))
    return other.scope(own, lambda: desk.now, calendar=calendar, keys=keys)
