"""Takes one table, or one group, through the gate: judge all, then commit all or hold all."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from assay.errors import AssayError, RuleError
from assay.gate import quarantine, queries
from assay.gate.baseline import Known
from assay.gate.context import GateContext
from assay.gate.deciding import decide_together, hold
from assay.gate.loads.base import Decision, Load
from assay.gate.writing import new_id
from assay.inputs.batch import Target
from assay.results import Attempt
from assay.storage import Write, protocol
from assay.storage.layout import Place


@dataclass
class Ruling:
    attempts: list[Attempt]
    write: Write | None = None


class Offer(Protocol):
    """What an input has for one table. Both methods are called within the snapshot."""

    target: Target
    context: GateContext

    def open(self) -> Load | Ruling:
        """A ruling where there is nothing to judge. Raises RuleError where the rules cannot run."""

    def refuse(self, error: AssayError) -> Ruling: ...


def pass_through(offers: Sequence[Offer], pins: Sequence[Place], group: str = "") -> list[list[Attempt]]:
    """Each offer's attempts. Raises WarehouseError or LedgerError, with every table as it was."""
    with offers[0].target.storage.snapshot(pins):
        opened = [_opened(offer) for offer in offers]
        try:
            rulings = _ruled(offers, opened, group)
            _commit(offers, rulings)
        except RuleError as error:
            rulings = [offer.refuse(error) for offer in offers]
            _commit(offers, rulings)
    for offer, ruling in zip(offers, rulings, strict=True):
        if ruling.write:
            offer.target.refresh(ruling.write.after, ruling.write.deliveries)
    return [ruling.attempts for ruling in rulings]


def _opened(offer: Offer) -> Load | Ruling:
    try:
        opened = offer.open()
        if isinstance(opened, Load):
            _ = opened.scope
    except RuleError as error:
        return offer.refuse(error)
    return opened


def _ruled(offers: Sequence[Offer], opened: Sequence[Load | Ruling], group: str) -> list[Ruling]:
    known = {each: Known.of(each) for each in opened if isinstance(each, Load)}
    decisions = decide_together(list(known), known)
    wider = [each.widened(decisions[each]) if isinstance(each, Load) else each for each in opened]
    if wider != list(opened):
        return _ruled(offers, wider, group)
    attempts = [each.attempts if isinstance(each, Ruling) else [*decisions[each].attempts.values()] for each in opened]
    if offers[1:] and (faults := [fault for each in attempts if (fault := _fault(each))]):
        for decision in decisions.values():
            hold(decision, decision.admitted, f"Held with its group{group and ' '}{group}: {'; '.join(faults)}.")
    rulings = [each if isinstance(each, Ruling) else _ruling(each, decisions[each]) for each in opened]
    writes = {ruling.write.before.head.table: ruling.write for ruling in rulings if ruling.write}
    bind(list(writes.values()), [offer.target for offer in offers])
    for load, totals in known.items():
        if totals:
            totals.note(decisions[load], writes[load.index.head.table], writes)
    return rulings


def _fault(attempts: Sequence[Attempt]) -> str:
    blockers = [result for attempt in attempts if attempt.outcome == "blocked" for result in attempt.blockers]
    if not blockers:
        return ""
    names = ", ".join(dict.fromkeys(result.name for result in blockers))
    return f"{blockers[0].table} is blocked by {names} ({str(blockers[0].message).rstrip('.')})"


def _ruling(load: Load, decision: Decision) -> Ruling:
    load.engine.set_timezone(load.target.settings.timezone)
    write = load.write(decision)
    write.lookups = load.lookups if write.change and load.size > protocol.SMALL else []
    write.sides += quarantine.expired(load.target)
    queries.point_queries(load, decision)
    attempts = list(decision.attempts.values())
    if write.release:
        write.release.rules_hash = load.file.rules_hash
        admitted = (decision.attempts[key] for key in decision.admitted)
        write.release.overrides = list(dict.fromkeys(each for attempt in admitted for each in attempt.overrides))
    return Ruling(load.with_recalled(attempts), write)


def bind(writes: Sequence[Write], group: Sequence[Target]) -> None:
    """Makes the group's new versions one release."""
    shared, before = new_id(), {target.index.head.table: target.index.head.version for target in group}
    for write in writes:
        if write.release:
            write.release.id = shared
            write.release.group = {name: version for name, version in before.items() if name != write.before.head.table}


def _commit(offers: Sequence[Offer], rulings: Sequence[Ruling]) -> None:
    """The ledger is written last before the warehouse commits: without a ledger, nothing is written."""

    def report() -> None:
        for offer, ruling in zip(offers, rulings, strict=True):
            if ruling.attempts:
                offer.context.report(ruling.attempts)

    writes = [ruling.write for ruling in rulings if ruling.write and not ruling.write.is_empty]
    offers[0].target.storage.commit(writes, report)
