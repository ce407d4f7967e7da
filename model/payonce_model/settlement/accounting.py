"""Every settlement line accounts for its whole net, once.

A line's payment or payout may have posted some of it, or all. The line posts the rest, between
`provider` and the account that its verdict names. Each decision here works out afresh what a line
should have posted by now, and posts the difference from what it has. A correction, a withdrawal and
a payment that explains a line are therefore all the same step, and repeating it posts nothing.

The lines about one charge or payout are decided together. A run and the payment's own commit both
guard that `ProviderObject`, so of two that race, the loser decides again. A provider's id is a key
here only as `at_account` gives it, so the lines of two accounts never meet.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from payonce_model.core.calls import OperationKind
from payonce_model.core.cases import AGREES, WITHDRAWN, Case, CaseKind
from payonce_model.core.draft import Draft
from payonce_model.core.ledger import ROUTES, Account, Movement, Posting
from payonce_model.core.money import Money
from payonce_model.core.records import Stored, evolve
from payonce_model.core.refusals import Refusal
from payonce_model.lifecycles.payout import RETURNED
from payonce_model.lifecycles.provider_call import Phase
from payonce_model.payments.records import Payment
from payonce_model.settlement import matching, payouts
from payonce_model.settlement.lines import StoredLine, Version, restated, without_run
from payonce_model.settlement.matching import (
    OF_PAYMENTS,
    OF_PAYOUTS,
    SOUND,
    Line,
    OurRecord,
    Verdict,
    at_account,
    case_id,
)
from payonce_model.settlement.payouts import Payout

# Stripe lists a partial capture as the whole hold, and takes back the rest in a line of this type.
RELEASE = "partial_capture_reversal"

# The kind of line that lists each of a payment's postings.
LINE_FOR: dict[str, str] = {
    Movement.CAPTURE: "capture",
    Movement.REFUND: "refund",
    Movement.REFUND_REPAID: "refund",
    Movement.REFUND_RETURNED: "refund_return",
    Movement.DISPUTE_OPENED: "chargeback",
    Movement.DISPUTE_WON: "chargeback_reversal",
    Movement.DISPUTE_OVERTURNED: "chargeback_reversal",
}
_ACCOUNTS = {
    "fee": Account.FEES,
    "reserve": Account.RESERVE,
    "adjustment": Account.ADJUSTMENTS,
    # One batch carries it out, and the next carries it in.
    "transfer": Account.IN_TRANSIT,
}
_MOVEMENTS = {route: movement for movement, route in ROUTES.items()}
_MOVING_CALLS = (OperationKind.CHARGE, OperationKind.CAPTURE, OperationKind.REFUND)


@dataclass(frozen=True)
class ProviderObject(Stored):
    """A charge, refund, dispute or payout, by the provider's id, and the lines stored under it."""

    noun = "provider_object"

    id: str
    line_ids: tuple[str, ...] = ()


@dataclass(frozen=True)
class Owner:
    """The payment that has a given provider's id, and all such ids of that payment."""

    payment_id: str
    provider_ids: tuple[str, ...]  # its charge's first


@dataclass(frozen=True)
class Booked:
    """A payment's own account of its money."""

    records: tuple[OurRecord, ...] = ()
    postings: tuple[Posting, ...] = ()


class _Posted(NamedTuple):
    """What a payment or a payout has put into `provider` for one movement."""

    gross: Sequence[Money] = ()
    fees: Sequence[Money] = ()


def account_for(draft: Draft, line_ids: Collection[str]) -> None:
    """Brings these lines' postings up to date, and those of the lines that belong with them."""
    lines = _stored(draft, line_ids)
    provider_ids = sorted({line.provider_id for line in lines if line.provider_id})
    draft.need(ProviderObject, provider_ids)
    draft.need(Owner, provider_ids)
    owners = {each: draft.get(Owner, each) for each in provider_ids}
    groups = dict.fromkeys(owner or each for each, owner in owners.items())
    # A payment is read after its guard, so that any later change to it is a conflict.
    known = [owner for owner in owners.values() if owner]
    _lines_under(draft, [*provider_ids, *(each for o in known for each in o.provider_ids)])
    draft.need(Booked, [owner.payment_id for owner in known])
    names = [_payout_names(line) for line in lines if line.kind in OF_PAYOUTS]
    draft.need(Payout, [payouts.payout_id(*each) for each in names])

    for each in (*provider_ids, *(owner.provider_ids[0] for owner in known)):
        draft.read(ProviderObject, each)
    for group in groups:
        if isinstance(group, Owner):
            booked = _booked(draft, group.payment_id)
            _account(draft, _lines_under(draft, group.provider_ids), booked)
        else:
            _account(draft, _lines_under(draft, [group]), Booked())
    for line in lines:
        if line.provider_id is None:
            _account(draft, [line], Booked())


def restate(draft: Draft, told: dict[str, Version], *, is_live: bool) -> None:
    """A run gives these lines other figures than they have."""
    for line in _stored(draft, told):
        draft.put(restated(line, told[line.id], is_live=is_live))
    account_for(draft, told)


def withdraw(draft: Draft, line_ids: Collection[str], run: str) -> None:
    restored = []
    for line in _stored(draft, line_ids):
        left = without_run(line, run)
        if is_restored := not left.has_figures_of(line):
            restored.append(line.id)
        if not left.runs or is_restored or (left.verdict in SOUND and not left.other_versions):
            _close_cases(draft, left, WITHDRAWN)
        draft.put(left)
    account_for(draft, line_ids)
    # The withdrawn run may have explained a disagreement, and closed its case.
    for line in _stored(draft, restored):
        if line.verdict not in SOUND:
            owner = draft.get(Owner, line.provider_id) if line.provider_id else None
            booked = _booked(draft, owner.payment_id) if owner else Booked()
            _open_case(draft, line, matching.find(_as_listed(line), booked.records))


def follow_payment(draft: Draft, payment: Payment) -> None:
    """What a payment posts, a line may have posted first. That is reversed in the same commit."""
    new = [
        each
        for each in draft.postings
        if each.payment_id == payment.id and Account.PROVIDER in (each.source, each.destination)
    ]
    if not new or not payment.provider_charge_id or _has_just_moved(draft, payment, new):
        return
    records, account = matching.records_of(payment), payment.account.name
    lines = _lines_under(draft, matching.provider_ids(records))
    # A run guards the charge if it knows whose line it has, and otherwise the line's own id.
    draft.read(ProviderObject, at_account(account, payment.provider_charge_id))
    moved = {each.cause_id for each in new if each.movement in LINE_FOR}
    for record in records:
        own_id = record.settlement_id if record.kind == "payment" else record.source_id
        if record.id in moved and own_id:
            draft.read(ProviderObject, at_account(account, own_id))
    if lines:
        before = _booked(draft, payment.id)
        _account(draft, lines, Booked(records, (*before.postings, *new)))


def _has_just_moved(draft: Draft, payment: Payment, new: Iterable[Posting]) -> bool:
    """Whether a call that is still under way moved this money, as it does for most payments.

    Such a commit reads no lines. If a run did list the money in that moment, the line stays
    unexplained until the service next looks at such lines, within minutes.
    """
    before: Payment | None = draft.loaded.get((Payment, payment.id))
    under_way = {
        call.subject
        for call in (before.operations if before else ())
        if call.kind in _MOVING_CALLS and call.phase is Phase.SENT and not call.unknown
        if call.due_at is not None and draft.now < call.due_at
    }
    return all(each.cause_id in under_way for each in new)


def _booked(draft: Draft, payment_id: str) -> Booked:
    """Empty for a payment that this commit makes."""
    return draft.get(Booked, payment_id) or Booked()


def _stored(draft: Draft, line_ids: Collection[str]) -> list[StoredLine]:
    draft.need(StoredLine, line_ids)
    return [line for each in line_ids if (line := draft.get(StoredLine, each))]


def _lines_under(draft: Draft, provider_ids: Sequence[str]) -> list[StoredLine]:
    draft.need(ProviderObject, provider_ids)
    found = filter(None, (draft.get(ProviderObject, each) for each in provider_ids))
    return _stored(draft, dict.fromkeys(line_id for each in found for line_id in each.line_ids))


def _account(draft: Draft, lines: Sequence[StoredLine], booked: Booked) -> None:
    """For the lines about one charge or payout."""
    # Of two lines for one movement, the first in this order is its line.
    standing = sorted(
        (line for line in lines if line.runs),
        key=lambda line: (
            line.verdict is not Verdict.MATCHED,
            line.is_due,
            line.created_at,
            line.id,
        ),
    )
    standing = _match_again(draft, standing, booked.records)
    payout, standing = _follow_payout(draft, lines, standing)
    is_ours = bool(booked.records) or any(line.is_ours for line in standing)
    claimed = set()
    for line in sorted(standing, key=lambda line: line.verdict is not Verdict.MATCHED):
        movement, posted = (line.kind, line.part_id), _Posted()
        if line.verdict is not Verdict.DUPLICATE and movement not in claimed:
            claimed.add(movement)
            posted = _by_payout(line, payout) if payout else _by_payment(line, booked)
        _post(draft, line, _shares(line, posted, _account_of(line, booked, is_ours=is_ours)))
    for line in lines:
        if not line.runs:
            _post(draft, line, Counter())


def _account_of(line: StoredLine, booked: Booked, *, is_ours: bool) -> Account:
    """For what nobody else has posted. A matched line's fee stands apart from it."""
    if line.verdict is Verdict.PENDING:
        return Account.IN_TRANSIT
    if line.verdict is Verdict.EXTERNAL or (line.verdict is Verdict.UNKNOWN_TO_US and not is_ours):
        return Account.EXTERNAL
    if line.verdict is not Verdict.MATCHED:
        return Account.SUSPENSE
    if line.kind in _ACCOUNTS and line.type != RELEASE:
        return _ACCOUNTS[line.kind]
    if not booked.records and line.type == RELEASE:
        return Account.SUSPENSE if is_ours else Account.EXTERNAL  # it follows its capture
    # In one currency, only two lines that cancel out leave anything: a failure, or a release.
    is_converted = any(line.currency != each.currency for each in booked.records[:1])
    return Account.CONVERSION if is_converted else Account.IN_TRANSIT


def _shares(line: StoredLine, posted: _Posted, account: Account) -> Counter[tuple[Account, str]]:
    """The line is the authority on its fee, if it agrees in all else."""
    for_fees = Account.FEES if line.verdict is Verdict.MATCHED else account
    shares = Counter({(account, line.currency): line.gross})
    shares[for_fees, line.currency] -= line.fee
    for own, amounts in ((account, posted.gross), (for_fees, posted.fees)):
        for money in amounts:
            shares[own, money.currency] -= money.amount
    return shares


def _post(draft: Draft, line: StoredLine, shares: Counter[tuple[Account, str]]) -> None:
    changes = shares.copy()
    changes.subtract({(account, currency): amount for account, currency, amount in line.posted})
    for (account, currency), amount in changes.items():
        route = (account, Account.PROVIDER) if amount > 0 else (Account.PROVIDER, account)
        about = line.id, line.provider_account, None, line.occurred_at
        draft.post(_MOVEMENTS[route], Money(abs(amount), currency), *about)
    posted = tuple(sorted((*key, amount) for key, amount in shares.items() if amount))
    if (line := evolve(line, posted=posted, is_due=False)) != draft.get(StoredLine, line.id):
        draft.put(line)


# The lines of a payment.


def _match_again(
    draft: Draft, lines: Sequence[StoredLine], records: Sequence[OurRecord]
) -> list[StoredLine]:
    """The payment may have learnt more since a run judged these, and other runs listed more."""
    if not records:
        return list(lines)
    released = sum(line.gross for line in lines if line.type == RELEASE)
    lines = [_with_customers_amount(line, records, released) for line in lines]
    judged = matching.match([_as_listed(line) for line in lines], records, None, {})
    again = []
    for line, (ours, verdict) in zip(lines, judged, strict=True):
        if ours:
            part_id = None if ours.kind == "payment" else ours.id
            line = evolve(line, charge_id=ours.charge_id, part_id=part_id)
            if _is_news(line.verdict, verdict):
                line = _judge(draft, line, verdict, ours)
        again.append(line)
    return again


def _with_customers_amount(
    line: StoredLine, records: Sequence[OurRecord], released: int
) -> StoredLine:
    if line.amount is not None:
        return line
    # A line of format 1 did not keep the amount by which it was matched.
    ours = matching.find(_as_listed(line), records)
    if ours and line.verdict is Verdict.MATCHED and ours.currency != line.currency:
        return evolve(line, amount=ours.amount, amount_currency=ours.currency)
    if released and line.kind == "capture" and not line.amount_currency:
        return evolve(line, amount=line.gross + released)
    return line


def _as_listed(line: StoredLine) -> Line:
    money = line.paid.currency, line.paid.amount
    ids = line.charge_id, None, line.source_id, None, None
    return Line(line.id, line.kind, *money, *ids, line.verdict != "does_not_add_up", True, False)


def _is_news(before: Verdict, now: Verdict) -> bool:
    if before is Verdict.ID_MISMATCH:
        return False  # the id that disagreed is not stored
    if before is Verdict.MATCHED:
        return now is Verdict.DUPLICATE
    if before is Verdict.PENDING:
        # If it has failed, the line that takes the money back may be in a later file.
        return now is not Verdict.STATUS_MISMATCH
    # One disagreement does not replace another, whose case a person may have resolved.
    return now in SOUND or before in (Verdict.EXTERNAL, Verdict.UNKNOWN_TO_US)


def _by_payment(line: StoredLine, booked: Booked) -> _Posted:
    cause_id = line.part_id
    if line.kind == "capture" and booked.records:
        cause_id = booked.records[0].payment_id
    own = [each for each in booked.postings if each.cause_id == cause_id]
    fees = [each for each in own if Account.FEES in (each.source, each.destination)]
    # A dispute books one fee for all its lines. Once it is reversed, the first is the chargeback's.
    if any(LINE_FOR.get(each.movement) == "chargeback_reversal" for each in own):
        fees = fees[:1] if line.kind == "chargeback" else fees[1:]
    elif line.kind == "chargeback_reversal":
        fees = []
    gross = [each for each in own if LINE_FOR.get(each.movement) == line.kind]
    return _Posted(_into_provider(gross), _into_provider(fees))


def _into_provider(postings: Iterable[Posting]) -> list[Money]:
    return [
        Money(each.amount if each.destination == Account.PROVIDER else -each.amount, each.currency)
        for each in postings
    ]


# The lines of a payout.


def _follow_payout(
    draft: Draft, lines: Sequence[StoredLine], standing: list[StoredLine]
) -> tuple[Payout | None, list[StoredLine]]:
    """A payout is on record for as long as its lines are."""
    first = next((line for line in lines if line.kind in OF_PAYOUTS), None)
    if first is None:
        return None, standing
    names = _payout_names(first)
    told = {line.id: seen_in(line) for line in standing if line.kind in OF_PAYOUTS}
    payouts.withdraw_unless_listed(draft, payouts.current_id(draft, *names), told.values())
    payout_id, payout, listed = payouts.current_id(draft, *names), None, set()
    judged = {line.id: line for line in standing}
    for line in sorted((judged[each] for each in told), key=lambda line: line.kind):
        try:
            payout = payouts.observe(draft, payout_id, told[line.id])
            verdict = Verdict.DUPLICATE if line.kind in listed else Verdict.MATCHED
            listed.add(line.kind)
        except Refusal:
            verdict = Verdict.AMOUNT_MISMATCH
        if line.verdict not in (verdict, Verdict.DOES_NOT_ADD_UP):
            judged[line.id] = _judge(draft, line, verdict, None)
    return payout, list(judged.values())


def _payout_names(line: StoredLine) -> tuple[str, str]:
    return line.merchant_id, at_account(line.provider_account, seen_in(line).provider_payout_id)


def seen_in(line: StoredLine) -> payouts.PayoutSeen:
    return evolve(_told_by(line), provider_account=line.provider_account)


def _told_by(line: StoredLine) -> payouts.PayoutSeen:
    payout_id, batch = line.source_id or line.id, line.batch
    if line.kind == "payout_return":
        money = Money(line.gross, line.currency)
        return payouts.PayoutSeen(payout_id, money, is_returned=True, returned_at=line.occurred_at)
    # At Stripe an instant or manual payout is one of the lines of the next automatic one.
    if batch and batch.startswith("po_") and payout_id.startswith("po_"):
        batch = payout_id
    money = Money(-line.gross, line.currency)
    return payouts.PayoutSeen(payout_id, money, False, batch, line.bank_text, line.occurred_at)


def _by_payout(line: StoredLine, payout: Payout) -> _Posted:
    if line.kind == "payout":
        return _Posted([Money(-payout.money.amount, payout.money.currency)])
    return _Posted([payout.money] if line.kind in OF_PAYOUTS and payout.state is RETURNED else [])


# Cases. A run raises those that it finds, and these are for what only shows here.


def _judge(draft: Draft, line: StoredLine, verdict: Verdict, ours: OurRecord | None) -> StoredLine:
    line = evolve(line, verdict=verdict)
    if verdict in SOUND:
        _close_cases(draft, line, AGREES)
    else:
        _open_case(draft, line, ours)
    return line


def _open_case(draft: Draft, line: StoredLine, ours: OurRecord | None) -> None:
    """Under the id that a run would give it."""
    theirs = line.paid if line.kind in OF_PAYMENTS else Money(line.net, line.currency)
    our_money = Money(ours.amount, ours.currency) if ours else None
    provider_id = line.source_id or line.charge_id
    if line.verdict is Verdict.DUPLICATE:
        finding = " more than once"
    elif ours:
        finding = f", but payment {ours.payment_id} has {our_money}, {ours.state}"
    elif line.kind in OF_PAYOUTS:
        finding = ", which differs from what it listed before"
    else:
        finding = ", and nothing of ours explains it"
    listed = f"a {line.kind.replace('_', ' ')} of {theirs} ({provider_id or line.id})"
    about = f"The provider lists {listed}{finding}.", ours.payment_id if ours else None, provider_id
    name = case_id(line.merchant_id, line.verdict, line.id, our_money, theirs)
    draft.cases.append(Case(name, CaseKind.SETTLEMENT_MISMATCH, line.id, *about))


def _close_cases(draft: Draft, line: StoredLine, note: str) -> None:
    for each in line.open_cases:
        draft.close_case(each, note)
