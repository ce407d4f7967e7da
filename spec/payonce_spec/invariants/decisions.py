"""What one decision about a payment may do, and what it may leave behind."""

from collections import Counter
from dataclasses import dataclass

from payonce_spec.invariants.checking import invariant
from payonce_spec.invariants.records import Ours, Theirs, total

# Amounts, each beside the provider's id for the charge or dispute that it is the fee of.
FeeSet = frozenset[tuple[str, int]]


@dataclass(frozen=True, slots=True)
class Held:
    """A payment, with what its record says besides its amounts."""

    ours: Ours
    # Each has a kind and a subject.
    open_cases: tuple[tuple[str, str], ...]
    has_next_step: bool
    has_look_up: bool
    has_unknown_call: bool
    has_next_action: bool
    # The payment and the refunds that have a failure reason.
    with_reason: frozenset[str]
    is_off_session: bool
    is_captured_at_once: bool
    # Pending refunds that pay for returned ones, and what was paid for those in other ways.
    repaying: int
    repaid_elsewhere: int
    # True if every chargeback came after the refunds, False if before, and None if not known.
    chargebacks_pay_debts: bool | None

    @property
    def kept(self) -> int:
        """What the customer has not had back."""
        ours = self.ours
        back = total(ours.refunds, "succeeded") + total(ours.disputes, "lost")
        return ours.amount_captured - back - ours.amount_paid_elsewhere

    @property
    def unpromised(self) -> int:
        return self.kept - total(self.ours.refunds, "pending")

    @property
    def debt(self) -> int:
        return self.ours.amount_owed - self.ours.amount_cleared

    @property
    def unsent_debt(self) -> int:
        return max(0, min(self.debt - self.repaying, self.unpromised))


@dataclass(frozen=True, slots=True)
class Accepted:
    """A command that was accepted."""

    command: str
    amount: int | None
    before: Held
    after: Held
    # The kind and amount of each call that is now under way; a look-up has no amount.
    calls: tuple[tuple[str, int | None], ...]
    # A refund of an order's or renewal's payment that no return or cancellation started.
    is_direct: bool = False


@dataclass(frozen=True, slots=True)
class Repayment:
    """A reissue, or word that something was paid another way, and its answer."""

    before: Held
    is_reissue: bool
    # What is left of the returned refund or of its case. None if there is nothing to act on.
    left: int | None
    refusal: str | None
    paid: int


@dataclass(frozen=True, slots=True)
class Opening:
    """A request for a new payment, and its answer."""

    same_reference: tuple[Ours, ...]
    refusal: str | None


@dataclass(frozen=True, slots=True)
class Commit:
    """One payment just before and just after a commit, and the cases that it touched."""

    before: Held
    after: Held
    # The objects that have a new version.
    announced: frozenset[str]
    cases_before: tuple[str, ...]
    cases_opened: tuple[str, ...]
    cases_closed: tuple[str, ...]
    cases_after: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class FeeChange:
    charge_id: str | None
    before: FeeSet
    after: FeeSet
    # In what the provider has just said.
    reported: FeeSet
    # To `fees`, less what was taken back from it.
    posted: int


@dataclass(frozen=True, slots=True)
class Capturing:
    """The commit that books a capture."""

    has_fee: bool
    has_next_step: bool


@dataclass(frozen=True, slots=True)
class UnknownStatus:
    """The provider has given a status that its adapter does not know."""

    has_case: bool
    said_nothing_else: bool
    moved_money: bool


@dataclass(frozen=True, slots=True)
class Deadline:
    """How long a charge, refund or dispute may still wait at the provider, after a commit."""

    # None if the wait began in this commit.
    before: int | None
    after: int | None
    timeout: int


@dataclass(frozen=True, slots=True)
class Setback:
    """The commit of an attempt that was not processed, or has no known outcome."""

    # It was not refused for good, and attempts and time are left.
    may_retry: bool
    will_retry: bool
    may_have_arrived: bool
    # None if the call is given up.
    is_unknown: bool | None


@dataclass(frozen=True, slots=True)
class Relayed:
    """Some fields of a payment as its merchant gave them, and as a call carries them."""

    given: tuple[object, ...]
    sent: tuple[object, ...]


@dataclass(frozen=True, slots=True)
class Heard:
    """The commit of a webhook."""

    outcome: str
    changed_anything: bool
    moved_money: bool


@dataclass(frozen=True, slots=True)
class Synced:
    """A payment after a look-up that the provider has answered in statuses that we know."""

    held: Held
    # Charges that a webhook says took money, and that the provider does not list.
    unlisted: frozenset[str]
    in_suspense_unlisted: frozenset[str]


@dataclass(frozen=True, slots=True)
class Idle:
    """A payment at rest, with everything settled or made a case."""

    has_next_step: bool
    has_had_case: bool


@dataclass(frozen=True, slots=True)
class UpToDate:
    """A payment with no call under way, once it has heard all that the provider has to say."""

    ours: Ours
    theirs: Theirs
    in_suspense: int
    has_had_case: bool


@invariant(Accepted, when=lambda accepted: True)
def a_command_does_what_it_says(accepted: Accepted) -> bool:
    """An accepted command starts the call that it asks for, for the amount that it asks for."""
    before, after, amount = accepted.before, accepted.after, accepted.amount
    # A deadline that has passed is acted on in the same commit, and it comes first.
    is_stopping = after.ours.is_ended or after.ours.pending_action == "cancel"
    match accepted.command:
        case "cancel":
            return is_stopping
        case "capture":
            return is_stopping or ("capture", amount or before.ours.amount) in accepted.calls
        case "confirm" if before.ours.state == "requires_action":
            return is_stopping or ("confirm", before.ours.amount) in accepted.calls
        case "refund":
            debt = before.unsent_debt if accepted.is_direct else 0
            amount = amount or before.ours.amount_refundable + debt
            return (
                ("refund", amount) in accepted.calls
                and after.unpromised == before.unpromised - amount
                and after.repaying == before.repaying + (amount if debt else 0)
            )
        case "refunded_elsewhere":
            return amount == before.kept - after.kept
        case "sync" | "resolve":
            return ("look_up", None) in accepted.calls
    return True


@invariant(Repayment, when=lambda repayment: True)
def a_debt_is_repaid_exactly(repayment: Repayment) -> bool:
    """A reissue or payment elsewhere is for what is owed and not on its way. It is refused just
    when that is nothing, or when a reissue meets an open dispute."""
    answer = repayment.refusal, repayment.paid
    if repayment.left is None:
        return answer == ("illegal_transition", 0)
    if repayment.is_reissue and total(repayment.before.ours.disputes, "open"):
        return answer == ("payment_disputed", 0)
    due = min(repayment.left, repayment.before.unsent_debt)
    return answer == ((None, due) if due > 0 else ("refund_exceeds_payment", 0))


@invariant(Held, when=lambda held: held.ours.amount_owed)
def a_debt_is_what_came_back_unpaid(held: Held) -> bool:
    """What came back is owed, less what was paid elsewhere or charged back after the refund, and
    never more than the customer has yet to get back."""
    unpaid = held.ours.amount_owed - held.repaid_elsewhere
    most = max(0, min(unpaid, held.kept))
    least = max(0, min(unpaid - total(held.ours.disputes, "lost"), held.kept))
    if held.chargebacks_pay_debts is None:
        return least <= held.debt <= most
    return held.debt == (least if held.chargebacks_pay_debts else most)


@invariant(Held, when=lambda held: held.ours.is_paid)
def all_that_is_left_can_be_refunded(held: Held) -> bool:
    """What is refundable is what the customer has not had back, less what is pending or owed."""
    least = held.unpromised - held.debt
    return max(0, least) <= held.ours.amount_refundable <= max(0, least + held.repaying)


@invariant(Held, when=lambda held: held.ours.is_paid and held.is_captured_at_once)
def a_payment_succeeds_in_full(held: Held) -> bool:
    """With automatic capture, a payment is paid only by a charge for its whole amount."""
    return held.ours.amount_captured == held.ours.amount


@invariant(Held, when=lambda held: held.is_off_session)
def nobody_waits_for_an_absent_customer(held: Held) -> bool:
    """A payment made while the customer is away never waits for 3-D Secure."""
    return held.ours.state != "requires_action"


@invariant(Held, when=lambda held: held.open_cases)
def a_case_closes_with_its_cause(held: Held) -> bool:
    """Nothing that has its outcome has an open case for being stuck or overdue."""
    waiting = (about for kind, about in held.open_cases if kind in ("stuck_operation", "overdue"))
    return set(waiting) <= held.ours.unfinished


@invariant(Opening, when=lambda opening: opening.same_reference or opening.refusal)
def a_reference_is_held_until_its_payment_ends(opening: Opening) -> bool:
    """A payment is refused just when one with its reference has not failed or been canceled."""
    is_held = any(not other.is_ended for other in opening.same_reference)
    return opening.refusal == ("reference_in_use" if is_held else None)


@invariant(Commit, when=lambda commit: commit.before.ours != commit.after.ours)
def every_visible_change_is_announced(commit: Commit) -> bool:
    """A payment, refund or dispute that looks different to its merchant has a new version."""
    before, after = _looks(commit.before.ours), _looks(commit.after.ours)
    return {each for each in after if after[each] != before.get(each)} <= commit.announced


def _looks(ours: Ours) -> dict[str, object]:
    payment = (
        (ours.state, ours.provider_charge_id, ours.pending_action, ours.net),
        (ours.amount_refundable, ours.amount_owed - ours.amount_cleared),
        (ours.amount_disputed, ours.amount_paid_elsewhere),
    )
    parts = {p.id: (p.state, p.amount, p.provider_id) for p in ours.refunds + ours.disputes}
    return {ours.id: payment, **parts}


@invariant(Commit, when=lambda c: c.cases_before or c.cases_opened or c.cases_after)
def people_see_the_cases_that_a_payment_has(commit: Commit) -> bool:
    """A payment's open cases change by just those that a commit opens and closes."""
    has = Counter(commit.cases_before + commit.cases_opened)
    return has == Counter(commit.cases_after + commit.cases_closed)


@invariant(FeeChange, when=lambda change: True)
def a_fee_is_booked_once(change: FeeChange) -> bool:
    """A fee is booked at the provider's figure. A capture's is booked once, however late or often
    it is reported, and a dispute's new figure posts only the difference."""
    dropped = {about for about, _ in change.before - change.after}
    difference = sum(fee for _, fee in change.after) - sum(fee for _, fee in change.before)
    return (
        change.after - change.before <= change.reported
        and change.charge_id not in dropped
        and change.posted == difference
    )


@invariant(Capturing, when=lambda capturing: not capturing.has_fee)
def a_missing_fee_is_asked_for(capturing: Capturing) -> bool:
    """A capture that comes without its fee is looked up again."""
    return capturing.has_next_step


@invariant(UnknownStatus, when=lambda status: True)
def an_unknown_status_is_not_guessed_at(status: UnknownStatus) -> bool:
    """A status that we do not know moves no money, and has a case."""
    return status.has_case and not (status.said_nothing_else and status.moved_money)


def _provider_knows_more(held: Held) -> bool:
    ours = held.ours
    named = {part.id for part in ours.refunds + ours.disputes if part.provider_id}
    named |= {ours.id} if ours.provider_charge_id else set()
    is_unknown = held.has_unknown_call or "unknown_status" in dict(held.open_cases)
    return is_unknown or bool(named & ours.unfinished)


@invariant(Held, when=_provider_knows_more)
def no_outcome_depends_on_a_webhook(held: Held) -> bool:
    """Look-ups go on while anything is undecided at the provider, or is unknown to us."""
    return held.has_look_up


@invariant(Held, when=lambda held: True)
def a_state_comes_with_its_details(held: Held) -> bool:
    """What has failed or been canceled says why, and nothing that was paid does. A payment has a
    next action just while it requires one."""
    ours = held.ours
    ended = {part.id for _, part in ours.objects if part.state in ("failed", "canceled")}
    # A hold says why its last capture failed.
    explained = held.with_reason - ({ours.id} if ours.state == "authorized" else set())
    return explained == ended and held.has_next_action == (ours.state == "requires_action")


@invariant(Deadline, when=lambda deadline: True)
def a_wait_gets_its_own_time(deadline: Deadline) -> bool:
    """Each wait at the provider begins with its own timeout, and no later news moves that."""
    return deadline.after == (deadline.timeout if deadline.before is None else deadline.before)


@invariant(Setback, when=lambda setback: True)
def a_call_is_retried_within_its_limits(setback: Setback) -> bool:
    """A call is tried again just while it has attempts and time left, and is unknown just when one
    of its attempts may have arrived."""
    is_marked_right = setback.is_unknown in (None, setback.may_have_arrived)
    return setback.will_retry == setback.may_retry and is_marked_right


@invariant(Relayed, when=lambda relayed: True)
def a_call_carries_what_was_asked(relayed: Relayed) -> bool:
    """A call has its payment's currency, method and way of capture; the first has its reference."""
    return relayed.sent == relayed.given


@invariant(Heard, when=lambda heard: True)
def a_webhook_is_told_what_it_did(heard: Heard) -> bool:
    """A webhook that moves money is `applied`, and one that is `applied` has changed something."""
    return heard.changed_anything if heard.outcome == "applied" else not heard.moved_money


@invariant(Synced, when=lambda synced: True)
def a_look_up_leaves_nothing_unverified(synced: Synced) -> bool:
    """An answered look-up closes the cases that waited for one. A charge that it does not list is
    in suspense just until a person resolves its case."""
    cases = synced.held.open_cases
    disputed = synced.unlisted & {subject for _, subject in cases}
    is_waiting = {"unverified_event", "unknown_status"} & {kind for kind, _ in cases}
    return synced.in_suspense_unlisted == disputed and not is_waiting


@invariant(Idle, when=lambda idle: not idle.has_had_case)
def a_settled_payment_is_left_alone(idle: Idle) -> bool:
    """In the end the provider is not asked about a payment that has settled without a case."""
    return not idle.has_next_step


@invariant(UpToDate, when=lambda now: now.theirs.captured)
def money_is_explained_or_in_suspense(now: UpToDate) -> bool:
    """All that the provider holds for a payment is in its amounts, or in suspense with a case."""
    ours, theirs = now.ours, now.theirs
    gone = total(theirs.refunds, "succeeded") + total(theirs.disputes, "open", "lost")
    explained = ours.net + ours.amount_owed - ours.amount_cleared - ours.amount_disputed
    has_its_case = now.has_had_case or not now.in_suspense
    return theirs.captured - gone == explained + now.in_suspense and has_its_case
