"""Things move forward only, and they arrive."""

from collections.abc import Mapping
from dataclasses import dataclass

from payonce_spec.invariants.checking import invariant
from payonce_spec.invariants.records import Ours, Theirs, total
from payonce_spec.invariants.stages import BEGINNINGS, STAGES, is_move, leads_to


@dataclass(frozen=True, slots=True)
class Step:
    """One payment at two instants."""

    before: Ours
    after: Ours


@dataclass(frozen=True, slots=True)
class Move:
    object_id: str
    source: str | None  # None where the object is made
    dest: str


@dataclass(frozen=True, slots=True)
class Trail:
    ours: Ours
    moves: tuple[Move, ...]


@dataclass(frozen=True, slots=True)
class CaseHistory:
    """The ids of a payment's cases, by the list of cases and by its audit trail."""

    opened: frozenset[str]
    resolved: frozenset[str]
    opened_in_trail: frozenset[str]
    resolved_in_trail: frozenset[str]


@dataclass(frozen=True, slots=True)
class Rest:
    """The faults have stopped and every deadline has passed, with no webhook and no person."""

    ours: Ours
    subjects_of_open_cases: frozenset[str]


@dataclass(frozen=True, slots=True)
class Reckoning:
    """After `Rest`, a person has resolved what was stuck and has asked for a look-up."""

    ours: Ours
    theirs: Theirs


@dataclass(frozen=True, slots=True)
class Fees:
    """At the Reckoning: the fee on the charge and on each dispute, by the provider's ids."""

    ours: Mapping[str, int]
    theirs: Mapping[str, int]


@dataclass(frozen=True, slots=True)
class Alarms:
    kinds_of_cases: frozenset[str]
    was_lied_to: bool


@invariant(Step, when=lambda step: step.before != step.after)
def no_backward_move(step: Step) -> bool:
    """No object goes back a stage, leaves a final state or vanishes, and no total is taken back."""
    before, after = step.before, step.after
    states = {part.id: part.state for _, part in after.objects}
    return (
        all(
            part.id in states
            and STAGES[kind][states[part.id]] >= STAGES[kind][part.state]
            and leads_to(kind, part.state, states[part.id])
            for kind, part in before.objects
        )
        and before.amount_captured in (0, after.amount_captured)
        and before.amount_refunded <= after.amount_refunded
        and before.provider_charge_id in (None, after.provider_charge_id)
        and before.version <= after.version
    )


@invariant(Trail, when=lambda trail: True)
def trail_is_a_legal_path(trail: Trail) -> bool:
    """Each object's audit trail is an unbroken path of legal moves that ends in its state."""
    objects = trail.ours.objects
    for kind, part in objects:
        state = None
        for move in (move for move in trail.moves if move.object_id == part.id):
            legal = is_move(kind, state, move.dest) if state else move.dest in BEGINNINGS[kind]
            if move.source != state or not legal:
                return False
            state = move.dest
        if state != part.state:
            return False
    return {move.object_id for move in trail.moves} == {part.id for _, part in objects}


@invariant(CaseHistory, when=lambda cases: cases.opened or cases.opened_in_trail)
def the_trail_tells_of_every_case(cases: CaseHistory) -> bool:
    """A payment's audit trail has the opening and the resolving of each of its cases."""
    return (cases.opened, cases.resolved) == (cases.opened_in_trail, cases.resolved_in_trail)


@invariant(Rest, when=lambda rest: True)
def everything_settles(rest: Rest) -> bool:
    """Once the faults stop, everything reaches an outcome by itself or becomes a case."""
    return rest.ours.unfinished <= rest.subjects_of_open_cases


@invariant(Reckoning, when=lambda reckoning: reckoning.theirs.captured)
def nothing_is_dropped(reckoning: Reckoning) -> bool:
    """In the end we hold every capture, refund and dispute that the provider holds, and no more."""
    ours, theirs = reckoning.ours, reckoning.theirs
    return (
        ours.amount_captured == theirs.captured
        and all(
            total(ours.refunds, state) == total(theirs.refunds, state)
            for state in ("pending", "succeeded", "returned")
        )
        and {(d.provider_id, d.state, d.amount) for d in ours.disputes}
        == {(d.id, d.state, d.amount) for d in theirs.disputes}
    )


@invariant(Fees, when=lambda fees: fees.ours or fees.theirs)
def fees_are_the_providers(fees: Fees) -> bool:
    """In the end each charge and dispute shows the fee that the provider took for it."""
    return fees.ours == fees.theirs


@invariant(Alarms, when=lambda alarms: alarms.kinds_of_cases and not alarms.was_lied_to)
def no_false_alarm(alarms: Alarms) -> bool:
    """A provider that is slow or absent, but honest, is never accused of contradicting us."""
    return not alarms.kinds_of_cases & {"stray_charge", "amount_mismatch", "contradiction"}
