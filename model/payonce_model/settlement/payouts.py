"""Payouts, and their entries at the bank. One is negative if the provider debited the bank."""

from collections.abc import Iterable
from dataclasses import dataclass

from payonce_model.core.draft import Draft
from payonce_model.core.ledger import Movement
from payonce_model.core.money import Money
from payonce_model.core.policy import DEFAULT_ACCOUNT
from payonce_model.core.records import Record, Stored, derived_id, evolve
from payonce_model.core.refusals import illegal
from payonce_model.core.time import Instant
from payonce_model.lifecycles.payout import PAID, PAYOUT, RETURNED, WITHDRAWN, PayoutState


@dataclass(frozen=True)
class PayoutSeen:
    """What one of the provider's lines says of a payout."""

    provider_payout_id: str
    money: Money
    is_returned: bool = False
    # What its lines call it. The line of a return does not say.
    batch: str | None = None
    bank_text: str | None = None
    paid_at: Instant | None = None
    returned_at: Instant | None = None
    provider_account: str = DEFAULT_ACCOUNT


@dataclass(frozen=True)
class Credit:
    """The bank's entry for a payout. Without a name, the entry quotes the payout's reference."""

    entry_id: str
    money: Money
    confirmed_by: str | None = None


@dataclass(frozen=True)
class Correction:
    """A person found that this bank entry was not the payout's."""

    entry_id: str
    name: str
    note: str | None
    made_at: Instant


@dataclass(frozen=True, kw_only=True)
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
    returned_at: Instant | None = None
    corrections: tuple[Correction, ...] = ()
    provider_account: str = DEFAULT_ACCOUNT

    @classmethod
    def family(cls) -> type:
        return Payout

    def has_rejected(self, entry_id: str) -> bool:
        return any(each.entry_id == entry_id for each in self.corrections)


def payout_id(merchant_id: str, provider_payout_id: str) -> str:
    """The provider's id is as `at_account` gives it."""
    return derived_id("pout", merchant_id, provider_payout_id)


def current_id(draft: Draft, merchant_id: str, provider_payout_id: str) -> str:
    """A payout that was withdrawn stays so. If it is listed again, it has the next id."""
    current = payout_id(merchant_id, provider_payout_id)
    while (payout := draft.get(Payout, current)) and payout.state is WITHDRAWN:
        current = derived_id("pout", current)
    return current


def observe(draft: Draft, id: str, seen: PayoutSeen) -> Payout:
    """Old news changes nothing. A return that comes first is applied along the legal path."""
    if (payout := draft.find(Payout, id)) is None:
        new = Payout(id=id, provider_payout_id=seen.provider_payout_id, money=seen.money)
        new = evolve(new, provider_account=seen.provider_account)
        payout = draft.add(_described(new, seen), "a settlement line lists it")
        _post(draft, payout, seen.paid_at or seen.returned_at, is_back=False)
    elif payout.money != seen.money:
        raise illegal(f"The payout is for {payout.money}, and this line is for {seen.money}.")
    elif _described(payout, seen) != payout:
        payout = draft.revise(_described(payout, seen), "a settlement line says more of it")
    if seen.is_returned and PAYOUT.allows("bounce", payout.state):
        reason = "a settlement line shows it returned"
        payout = draft.fire(payout, "bounce", reason, returned_at=seen.returned_at)
        _post(draft, payout, seen.returned_at, is_back=True)
    return payout


def withdraw_unless_listed(draft: Draft, id: str, listed: Iterable[PayoutSeen]) -> None:
    """Reverses its postings and frees its bank entry, unless lines still show all that it says."""
    if (payout := draft.find(Payout, id)) is None:
        return
    returns = [seen.is_returned for seen in listed if seen.money == payout.money]
    if any(returns) if payout.state is RETURNED else returns:
        return
    _post(draft, payout, payout.paid_at or payout.returned_at, is_back=True)
    if payout.state is RETURNED:
        _post(draft, payout, payout.returned_at, is_back=False)
    reason = "no standing run lists it as it was"
    draft.fire(payout, "withdraw", reason, batch=None, bank_text=None, credit=None)


def _post(draft: Draft, payout: Payout, at: Instant | None, *, is_back: bool) -> None:
    if payout.money.amount > 0:
        movement = Movement.PAYOUT_RETURNED if is_back else Movement.PAYOUT
    else:
        movement = Movement.BANK_DEBIT_RETURNED if is_back else Movement.BANK_DEBIT
    money = Money(abs(payout.money.amount), payout.money.currency)
    draft.post(movement, money, payout.id, payout.provider_account, occurred_at=at)


def match_to_bank(draft: Draft, id: str, credit: Credit) -> Payout:
    payout = draft.read(Payout, id)
    if payout.credit is not None:
        raise illegal("The payout is tied to a bank entry already.")
    if payout.state is not PAID:
        raise illegal(f"The payout was {payout.state}.")
    if credit.confirmed_by is None and payout.has_rejected(credit.entry_id):
        raise illegal("A person found that the entry is not this payout's.")
    if credit.money != payout.money:
        raise illegal(f"The payout is for {payout.money}, and the entry is for {credit.money}.")
    if draft.find(ListedEntry, credit.entry_id) is None:
        raise illegal("The entry's statement was withdrawn.")
    if draft.get(MatchedPayout, credit.entry_id):
        raise illegal("The entry belongs to another payout.")
    return draft.revise(payout, f"the bank credited it as {credit.entry_id}", credit=credit)


def unmatch(draft: Draft, id: str, name: str, note: str | None) -> Payout:
    """Frees the entry. Only a person can tie it to this payout again."""
    payout = draft.read(Payout, id)
    if payout.credit is None:
        raise illegal("The payout is tied to no bank entry.")
    entry_id = payout.credit.entry_id
    corrections = (*payout.corrections, Correction(entry_id, name, note, draft.now))
    reason = f"{name} untied it from {entry_id}"
    return draft.revise(payout, reason, credit=None, corrections=corrections)


def forget_entry(draft: Draft, id: str, entry_id: str) -> None:
    """The statement that had the entry is withdrawn."""
    payout = draft.read(Payout, id)
    if payout.credit and payout.credit.entry_id == entry_id:
        draft.revise(payout, f"no standing run lists the bank's entry {entry_id}", credit=None)


@dataclass(frozen=True)
class ListedEntry(Stored):
    """A bank entry that is on record."""

    noun = "bank_entry"

    id: str


@dataclass(frozen=True)
class MatchedPayout:
    """The payout that has a given bank entry."""

    payout_id: str


def _described(payout: Payout, seen: PayoutSeen) -> Payout:
    """Fills in what is not known yet, and overwrites nothing."""
    return evolve(
        payout,
        batch=payout.batch or seen.batch,
        bank_text=payout.bank_text or seen.bank_text,
        paid_at=seen.paid_at if payout.paid_at is None else payout.paid_at,
    )
