"""The provider's line is the authority on its fee. What its payment booked otherwise is posted.

Either can come second. A run posts the difference when it reads the line, and a payment posts it in
the commit that books a late fee. Both rewrite the charge's record, so of two that race, the loser
decides again.
"""

from dataclasses import dataclass, replace

from payonce_model.core.draft import Draft
from payonce_model.core.ledger import Movement, Posting
from payonce_model.core.money import Money
from payonce_model.core.records import Stored
from payonce_model.payments.records import Payment
from payonce_model.settlement.payouts import post_fee

_SIGNS: dict[str, int] = {Movement.FEE: 1, Movement.FEE_RETURNED: -1}
_REVERSALS = (Movement.DISPUTE_WON, Movement.DISPUTE_OVERTURNED)


@dataclass(frozen=True, slots=True)
class FeeLine:
    id: str
    kind: str
    part_id: str | None  # our dispute, for a chargeback or its reversal
    fee: Money
    # Whether it is a matched line whose fee a payment books itself.
    counts: bool
    # The difference that has been posted for it, and the line's fee at that time.
    posted: Money
    fee_when_posted: int | None = None


@dataclass(frozen=True, slots=True)
class ChargeFees(Stored):
    """The provider's lines about one charge, and the postings of its payment."""

    noun = "charge_fees"

    id: str
    lines: tuple[FeeLine, ...] = ()
    booked: tuple[Posting, ...] = ()

    def difference(self, line: FeeLine) -> int:
        return line.fee.amount - self._booked_for(line) if line.counts else 0

    def _booked_for(self, line: FeeLine) -> int:
        """A dispute books one figure for all its lines. Once reversed, the first is its own."""
        captures = (each.cause_id for each in self.booked if each.movement == Movement.CAPTURE)
        cause_id = line.part_id or next(captures, None)
        own = [each for each in self.booked if each.cause_id == cause_id]
        fees = [
            _SIGNS[each.movement] * each.amount
            for each in own
            if each.movement in _SIGNS and each.currency == line.fee.currency
        ]
        if line.kind == "chargeback_reversal":
            return sum(fees[1:])
        is_reversed = any(each.movement in _REVERSALS for each in own)
        return sum(fees[:1] if is_reversed else fees)


def correct(draft: Draft, charge: ChargeFees) -> ChargeFees:
    lines = []
    for line in charge.lines:
        due, posted = Money(charge.difference(line), line.fee.currency), line.posted
        if due.amount or posted.amount:
            if posted.currency == due.currency:
                post_fee(draft, Money(due.amount - posted.amount, due.currency), line.id)
            else:
                post_fee(draft, Money(-posted.amount, posted.currency), line.id)
                post_fee(draft, due, line.id)
            line = replace(line, posted=due, fee_when_posted=line.fee.amount)
        lines.append(line)
    corrected = replace(charge, lines=tuple(lines))
    if corrected != draft.get(ChargeFees, charge.id):
        draft.put(corrected)
    return corrected


def follow_payment(draft: Draft, payment: Payment) -> None:
    """No line can have matched a capture that is only now posted."""
    new = [each for each in draft.postings if each.payment_id == payment.id]
    captured = [each.cause_id for each in new if each.movement == Movement.CAPTURE]
    later = (each.movement for each in new if each.cause_id not in captured)
    charge_id = payment.provider_charge_id
    if charge_id and any(each in _SIGNS or each in _REVERSALS for each in later):
        charge = draft.read(ChargeFees, charge_id)
        correct(draft, replace(charge, booked=(*charge.booked, *new)))
