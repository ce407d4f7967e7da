"""Stored value: gift cards, credit and points. A point is worth one minor unit.

Every posting also versions its wallet. A wallet is never busy, and its expiry must take exactly
what is available.
"""

from dataclasses import dataclass
from enum import StrEnum

from payonce_model.core import recovery
from payonce_model.core.draft import Draft, Work
from payonce_model.core.money import MAX_AMOUNT, Money
from payonce_model.core.pools import Flow, Portion
from payonce_model.core.records import Record, derived_id, evolve
from payonce_model.core.refusals import Invalid, Refusal, RefusalCode, illegal
from payonce_model.core.time import Instant
from payonce_model.lifecycles.wallet import ACTIVE, EXPIRED, WALLET, WalletState


class WalletKind(StrEnum):
    GIFT_CARD = "gift_card"
    CREDIT = "credit"
    POINTS = "points"


class EntryType(StrEnum):
    EARN = "earn"
    TOP_UP = "top_up"
    SPEND = "spend"


@dataclass(frozen=True, kw_only=True)
class Wallet(Record):
    """Anyone may spend from one that has no `customer_id`."""

    noun = "wallet"
    lifecycle = WALLET

    state: WalletState = ACTIVE
    kind: WalletKind
    currency: str
    expires_at: Instant | None = None

    def portion(self, amount: int) -> Portion:
        return Portion(self.id, self.currency, amount)


@dataclass(frozen=True, kw_only=True)
class WalletEntry(Record):
    """An earn, top-up or spend. It never changes."""

    noun = "wallet_entry"

    parent_id: str
    type: EntryType
    amount: int
    currency: str
    reference: str | None


def create(draft: Draft, wallet: Wallet, amount: int, cause_id: str | None = None) -> Wallet:
    if wallet.expires_at is not None and wallet.expires_at <= draft.now:
        raise Invalid("`expires_at` must be in the future.")
    draft.move(Flow.GRANT, wallet.portion(amount), cause_id or wallet.id)
    wallet = evolve(wallet, pool_id=wallet.id, due_at=wallet.expires_at)
    return draft.add(wallet, f"it was issued with {Money(amount, wallet.currency)}")


def current(draft: Draft, wallet: Wallet) -> Wallet:
    """What a checkout holds does not expire: it was spent in time, unless that checkout fails."""
    if not wallet.is_due(draft.now) or Work.DEADLINES in draft.paused:
        return wallet
    left = wallet.portion(draft.balance(wallet.id).free)
    draft.move(Flow.EXPIRE, left, wallet.id, at=wallet.expires_at)
    return draft.fire(wallet, "expire", f"{Money(left.amount, left.unit)} expired", due_at=None)


def read(draft: Draft, wallet_id: str) -> Wallet:
    return current(draft, draft.read(Wallet, wallet_id))


def insufficient(draft: Draft, wallet: Wallet) -> Refusal:
    left = Money(draft.balance(wallet.id).free, wallet.currency)
    status = "has expired" if wallet.state is EXPIRED else f"has {left} available"
    return Refusal(RefusalCode.INSUFFICIENT_BALANCE, f"{wallet.id} {status}.")


def enter(
    draft: Draft, wallet_id: str, new_id: str, type: EntryType, amount: int, reference: str | None
) -> WalletEntry:
    """A reference counts once for each wallet and type, whatever key it comes under."""
    wallet = read(draft, wallet_id)
    entry_id = derived_id("went", wallet.id, type, reference) if reference else new_id
    if earlier := draft.find(WalletEntry, entry_id):
        if earlier.amount != amount:
            detail = f"{earlier.id} has this reference, and is for {earlier.amount}."
            raise Refusal(RefusalCode.ALREADY_EXISTS, detail)
        return earlier
    if type is EntryType.SPEND:
        recovery.require_no_hold(draft)
        draft.take(Flow.SPEND, wallet.portion(amount), entry_id, insufficient(draft, wallet))
    elif wallet.state is EXPIRED:
        raise illegal("An expired wallet takes no more money.")
    elif draft.balance(wallet.id).available + amount > MAX_AMOUNT:
        raise Invalid(f"A wallet holds {MAX_AMOUNT} minor units at most.")
    else:
        draft.move(Flow.GRANT, wallet.portion(amount), entry_id)
    reason = f"{type} of {Money(amount, wallet.currency)}"
    draft.revise(wallet, reason)
    entry = WalletEntry(
        id=entry_id,
        parent_id=wallet.id,
        type=type,
        amount=amount,
        currency=wallet.currency,
        reference=reference,
    )
    return draft.add(entry, reason)


def move(draft: Draft, flow: Flow, wallet_id: str, amount: int, order_id: str) -> None:
    """For an order. Money released into a wallet that has expired meanwhile expires then."""
    wallet = read(draft, wallet_id)
    draft.move(flow, wallet.portion(amount), order_id)
    if flow is Flow.RELEASE and wallet.state is EXPIRED:
        draft.move(Flow.EXPIRE, wallet.portion(amount), wallet.id)
    draft.revise(wallet, f"{flow} of {Money(amount, wallet.currency)} for {order_id}")


def give_back(draft: Draft, wallet_id: str, amount: int, order_id: str) -> str:
    """Returns the wallet that got it: one that never expires stands in for an expired one."""
    wallet = read(draft, wallet_id)
    if wallet.state is ACTIVE:
        move(draft, Flow.RESTORE, wallet.id, amount, order_id)
        return wallet.id
    stand_in_id = derived_id("wal", wallet.id, order_id)
    if draft.find(Wallet, stand_in_id):
        move(draft, Flow.GRANT, stand_in_id, amount, order_id)
    else:
        stand_in = Wallet(
            id=stand_in_id,
            parent_id=wallet.id,
            customer_id=wallet.customer_id,
            kind=wallet.kind,
            currency=wallet.currency,
        )
        create(draft, stand_in, amount, order_id)
    return stand_in_id
