"""Payouts, and the other money that a provider moves for no single payment."""

from dataclasses import dataclass, replace

from payonce_model.core.draft import Draft
from payonce_model.core.ledger import Movement
from payonce_model.core.money import Money
from payonce_model.core.records import Record, Stored, derived_id
from payonce_model.core.refusals import Refusal, illegal
from payonce_model.core.time import Instant
from payonce_model.lifecycles.payout import PAID, PAYOUT, RETURNED, PayoutState


@dataclass(frozen=True, slots=True)
class PayoutSeen:
    """What one of the provider's lines says of a payout."""

    provider_payout_id: str
    money: Money
    is_returned: bool = False
    # What its lines call it. The line of a return does not say.
    batch: str | None = None
    bank_text: str | None = None
    paid_at: Instant | None = None


@dataclass(frozen=True, slots=True)
class Credit:
    """The bank's entry for a payout. Without a name, the entry quotes the payout's reference."""

    entry_id: str
    money: Money
    confirmed_by: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Payout(Record):
    noun = "payout"
    lifecycle = PAYOUT

    state: PayoutState = PAID
    provider_payout_id: str
    money: Money
    batch: str | None = None
    bank_text: str | None = None
    paid_at: Instant | None = None
    credit: Credit | None = None

    @classmethod
    def family(cls) -> type:
        return Payout


@dataclass(frozen=True, slots=True, kw_only=True)
class UnpostedLine(Stored):
    """A settlement line with money that no payment posts: a fee, a reserve or a payout."""

    noun = "settlement_line"

    id: str
    currency: str
    # Either is negative when it is given back.
    fee: int = 0
    reserved: int = 0
    payout: PayoutSeen | None = None
    # Set by `post_line`. A line that contradicts its payout is refused, and becomes a case.
    is_posted: bool | None = None


def payout_id(merchant_id: str, provider_payout_id: str) -> str:
    return derived_id("pout", merchant_id, provider_payout_id)


def post_line(draft: Draft, merchant_id: str, line_id: str) -> None:
    """Once: a line that another run has posted is not found, or makes this commit conflict."""
    if (line := draft.find(UnpostedLine, line_id)) is None:
        return
    try:
        if line.payout:
            observe(draft, payout_id(merchant_id, line.payout.provider_payout_id), line.payout)
    except Refusal:
        draft.put(replace(line, is_posted=False))
        return
    post_fee(draft, Money(line.fee, line.currency), line.id)
    movement = Movement.RESERVE_HELD if line.reserved > 0 else Movement.RESERVE_RELEASED
    draft.post(movement, Money(abs(line.reserved), line.currency), line.id)
    draft.put(replace(line, is_posted=True))


def post_fee(draft: Draft, fee: Money, line_id: str) -> None:
    movement = Movement.FEE if fee.amount > 0 else Movement.FEE_RETURNED
    draft.post(movement, Money(abs(fee.amount), fee.currency), line_id)


def observe(draft: Draft, id: str, seen: PayoutSeen) -> Payout:
    """Old news changes nothing. A return that comes first is applied along the legal path."""
    if (payout := draft.find(Payout, id)) is None:
        new = Payout(id=id, provider_payout_id=seen.provider_payout_id, money=seen.money)
        payout = draft.add(_described(new, seen), "a settlement line lists it")
        draft.post(Movement.PAYOUT, payout.money, id)
    elif payout.money != seen.money:
        raise illegal(f"The payout is for {payout.money}, and this line is for {seen.money}.")
    elif _described(payout, seen) != payout:
        payout = draft.revise(_described(payout, seen), "a settlement line says more of it")
    if seen.is_returned and PAYOUT.allows("bounce", payout.state):
        payout = draft.fire(payout, "bounce", "a settlement line shows it returned")
        draft.post(Movement.PAYOUT_RETURNED, payout.money, id)
    return payout


def match_to_bank(draft: Draft, id: str, credit: Credit) -> Payout:
    payout = draft.read(Payout, id)
    if payout.credit is not None:
        raise illegal("The payout is tied to a bank entry already.")
    if payout.state is RETURNED:
        raise illegal("The payout was returned.")
    if credit.money != payout.money:
        raise illegal(f"The payout is for {payout.money}, and the entry is for {credit.money}.")
    if draft.get(MatchedPayout, credit.entry_id):
        raise illegal("The entry belongs to another payout.")
    return draft.revise(payout, f"the bank credited it as {credit.entry_id}", credit=credit)


@dataclass(frozen=True, slots=True)
class MatchedPayout:
    """The payout that has a given bank entry."""

    payout_id: str


def _described(payout: Payout, seen: PayoutSeen) -> Payout:
    """Fills in what is not known yet, and overwrites nothing."""
    return replace(
        payout,
        batch=payout.batch or seen.batch,
        bank_text=payout.bank_text or seen.bank_text,
        paid_at=seen.paid_at if payout.paid_at is None else payout.paid_at,
    )
