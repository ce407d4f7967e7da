"""Payouts, and the other money that a provider moves for no single payment."""

from dataclasses import dataclass, replace

from payonce_model.core.ledger import ROUTES, Movement, Posting
from payonce_model.core.money import Money
from payonce_model.core.records import derived_id
from payonce_model.core.refusals import illegal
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


@dataclass(frozen=True, slots=True)
class Payout:
    id: str
    provider_payout_id: str
    state: PayoutState
    money: Money
    created_at: Instant
    updated_at: Instant
    version: int = 1
    batch: str | None = None
    bank_text: str | None = None
    paid_at: Instant | None = None
    credit: Credit | None = None


@dataclass(frozen=True, slots=True)
class Step:
    """One new version of a payout, with its event and the money that it moved."""

    payout: Payout
    event_type: str
    postings: tuple[Posting, ...] = ()


def payout_id(merchant_id: str, provider_payout_id: str) -> str:
    return derived_id("pout", merchant_id, provider_payout_id)


def observe(id: str, payout: Payout | None, seen: PayoutSeen, now: Instant) -> list[Step]:
    """Old news changes nothing. A return that comes first is applied along the legal path."""
    if payout and payout.money != seen.money:
        detail = f"The payout is for {payout.money}, and this line is for {seen.money}."
        raise illegal(detail)
    steps = []
    described = Payout(id, seen.provider_payout_id, PAID, seen.money, now, now)
    if payout is None:
        payout = _described(described, seen)
        steps.append(Step(payout, "payout.created", _moving(Movement.PAYOUT, payout)))
    elif _described(payout, seen) != payout:
        payout = _next(_described(payout, seen), now)
        steps.append(Step(payout, "payout.updated"))
    if seen.is_returned and payout.state is not RETURNED:
        payout = _next(replace(payout, state=PAYOUT.fire("bounce", payout.state, payout)), now)
        steps.append(Step(payout, "payout.returned", _moving(Movement.PAYOUT_RETURNED, payout)))
    return steps


def tie_to_bank(payout: Payout, credit: Credit, now: Instant) -> Step:
    if payout.credit is not None:
        objection = "The payout is tied to a bank entry already."
    elif payout.state is RETURNED:
        objection = "The payout was returned."
    elif credit.money != payout.money:
        objection = f"The payout is for {payout.money}, and the entry is for {credit.money}."
    else:
        return Step(_next(replace(payout, credit=credit), now), "payout.updated")
    raise illegal(objection)


def charges(fee: int, reserved: int, currency: str, cause_id: str) -> tuple[Posting, ...]:
    """What the provider took, and what it held back. Either is negative when it is given back."""
    moves = (
        (Movement.FEE if fee > 0 else Movement.FEE_RETURNED, fee),
        (Movement.RESERVE_HELD if reserved > 0 else Movement.RESERVE_RELEASED, reserved),
    )
    return tuple(
        Posting(movement, *ROUTES[movement], abs(amount), currency, cause_id)
        for movement, amount in moves
        if amount
    )


def _described(payout: Payout, seen: PayoutSeen) -> Payout:
    """Fills in what is not known yet, and overwrites nothing."""
    return replace(
        payout,
        batch=payout.batch or seen.batch,
        bank_text=payout.bank_text or seen.bank_text,
        paid_at=seen.paid_at if payout.paid_at is None else payout.paid_at,
    )


def _next(payout: Payout, now: Instant) -> Payout:
    return replace(payout, version=payout.version + 1, updated_at=now)


def _moving(movement: Movement, payout: Payout) -> tuple[Posting, ...]:
    money = payout.money
    return (Posting(movement, *ROUTES[movement], money.amount, money.currency, payout.id),)
