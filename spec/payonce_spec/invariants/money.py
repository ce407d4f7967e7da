"""What we say happened to the money, against what the provider did with it."""

from collections import Counter
from dataclasses import dataclass

from payonce_spec.invariants.checking import invariant
from payonce_spec.invariants.records import Ours, Theirs, total


@dataclass(frozen=True, slots=True)
class Standing:
    """One payment on both sides, at any instant."""

    ours: Ours
    theirs: Theirs


@dataclass(frozen=True, slots=True)
class SameReference:
    payments: tuple[Standing, ...]


@dataclass(frozen=True, slots=True)
class Sending:
    """A request at the instant when it leaves for the provider."""

    key: str
    sent_at: int
    # Of the attempt that its sender committed and has not yet used; None if there is none.
    deadline_at: int | None


@dataclass(frozen=True, slots=True)
class Attempt:
    """An attempt at a provider call, as it is committed."""

    key: str
    started_at: int
    # Of the attempt before it, if that one's sender is still waiting for an answer.
    earlier_deadline_at: int | None


@dataclass(frozen=True, slots=True)
class Payback:
    """One payment just before and just after a commit."""

    before: Ours
    after: Ours

    @property
    def is_our_doing(self) -> bool:
        """We began a refund or a reissue, or were told of a debt paid another way."""
        new = self.after.refunds[len(self.before.refunds) :]
        is_requested = any(refund.state == "pending" and not refund.provider_id for refund in new)
        return is_requested or self.after.amount_paid_elsewhere > self.before.amount_paid_elsewhere


@invariant(Standing, when=lambda s: s.theirs.captured)
def one_charge_per_payment(standing: Standing) -> bool:
    """At most one charge takes money for a payment."""
    return sum(charge.captured > 0 for charge in standing.theirs.charges) <= 1


@invariant(SameReference, when=lambda s: len(s.payments) > 1)
def one_charge_per_reference(group: SameReference) -> bool:
    """Of the payments with one reference, at most one is live and at most one took money."""
    live = sum(not standing.ours.is_ended for standing in group.payments)
    return live <= 1 and sum(standing.theirs.captured > 0 for standing in group.payments) <= 1


@invariant(Standing, when=lambda s: s.ours.is_ended)
def ended_means_no_money_moved(standing: Standing) -> bool:
    """A failed or canceled payment has taken nothing, and has no charge that still could."""
    ours, theirs = standing.ours, standing.theirs
    named = (charge for charge in theirs.charges if charge.id == ours.provider_charge_id)
    return theirs.captured == 0 and not any(charge.can_still_pay for charge in named)


@invariant(Standing, when=lambda s: s.ours.is_paid)
def paid_means_money_moved(standing: Standing) -> bool:
    """A paid payment names a charge that the provider captured, for the amount that we show."""
    claimed = (standing.ours.provider_charge_id, standing.ours.amount_captured)
    return any((charge.id, charge.captured) == claimed for charge in standing.theirs.charges)


@invariant(Standing, when=lambda s: any(refund.our_id for refund in s.theirs.refunds))
def one_refund_per_request(standing: Standing) -> bool:
    """The provider pays each refund that we ask for at most once."""
    made = (r.our_id for r in standing.theirs.refunds if r.our_id and r.state != "failed")
    return all(count == 1 for count in Counter(made).values())


@invariant(Standing, when=lambda s: any(r.state != "pending" for r in s.ours.refunds))
def refund_outcomes_are_true(standing: Standing) -> bool:
    """A failed refund paid nothing. One that succeeded or came back did so at the provider."""
    possible = {"succeeded": {"succeeded", "returned"}, "returned": {"returned"}}
    for refund in standing.ours.refunds:
        states = {
            theirs.state
            for theirs in standing.theirs.refunds
            if (theirs.our_id == refund.id or theirs.id == refund.provider_id)
            and theirs.amount == refund.amount
        }
        if refund.state == "failed" and states - {"failed"}:
            return False
        if refund.state in possible and not states & possible[refund.state]:
            return False
    return True


@invariant(Ours, when=lambda ours: ours.refunds)
def refunds_within_capture(ours: Ours) -> bool:
    """Refunds never exceed the capture, and what is pending is not offered again."""
    paid = total(ours.refunds, "succeeded")
    promised = paid + total(ours.refunds, "pending")
    offered = ours.amount_refundable
    return paid <= ours.amount_captured and (
        offered == 0 or promised + offered <= ours.amount_captured - ours.amount_charged_back
    )


@invariant(Payback, when=lambda payback: payback.is_our_doing)
def no_payback_exceeds_the_payment(payback: Payback) -> bool:
    """No refund, reissue or payment elsewhere gives a customer more than they paid, counting what
    is on its way and what they charged back. Only a dispute that follows can."""
    ours = payback.after
    refunded = total(ours.refunds, "pending", "succeeded") + ours.amount_paid_elsewhere
    return refunded + total(ours.disputes, "lost") <= ours.amount_captured


@invariant(Ours, when=lambda ours: ours.is_paid)
def amounts_add_up(ours: Ours) -> bool:
    """captured - refunded - charged back + cleared = net, each the sum of the objects behind it."""
    return (
        ours.net - ours.amount_cleared
        == ours.amount_captured - ours.amount_refunded - ours.amount_charged_back
        and ours.amount_refunded == total(ours.refunds, "succeeded") + ours.amount_owed
        and 0 <= ours.amount_owed <= total(ours.refunds, "returned")
        and ours.amount_disputed == total(ours.disputes, "open")
        and ours.amount_charged_back == total(ours.disputes, "lost")
    )


@invariant(Ours, when=lambda ours: True)
def state_fits_amounts(ours: Ours) -> bool:
    """The state follows from the amounts: partly refunded only when 0 < refunded < captured."""
    captured, refunded = ours.amount_captured, ours.amount_refunded
    if not ours.is_paid:
        return captured == refunded == 0 and not ours.refunds and not ours.disputes
    state = {0: "succeeded", captured: "refunded"}.get(refunded, "partially_refunded")
    return 0 < captured <= ours.amount and 0 <= refunded <= captured and ours.state == state


@invariant(Sending, when=lambda sending: True)
def written_before_sent(sending: Sending) -> bool:
    """Every attempt is committed before it is sent, and is not sent after its deadline."""
    return sending.deadline_at is not None and sending.sent_at < sending.deadline_at


@invariant(Attempt, when=lambda attempt: True)
def one_attempt_at_a_time(attempt: Attempt) -> bool:
    """No attempt is committed until the one before has been answered or has passed its deadline."""
    return attempt.started_at >= (attempt.earlier_deadline_at or 0)
