"""What to make of each object in the provider's listings.

How it works. A database can go back in time, and the provider does not. Each charge and refund
that we send carries its `Provenance`, and is committed before it is sent. So a listed object is one
of three things:

- News of a payment that we hold. It is applied, as its webhook would have been.
- This install's, and not in the database. The database has gone back, and the object is rebuilt
  under its own id, with the key and the reference that it had.
- Somebody else's. It is left alone, unless it is imported.

A refund is rebuilt by the look-up that its news starts, in `payments/refunds.py`.
"""

from enum import Enum, auto

from payonce_model.billing import rebuilding as renewals
from payonce_model.billing.records import Calendar, Prompt, Renewal, Subscription
from payonce_model.collecting import links
from payonce_model.collecting.records import PaymentLink, Purpose
from payonce_model.core import recovery
from payonce_model.core.calls import (
    ChargeStatus,
    DisputeSeen,
    ListedCharge,
    OperationKind,
    RefundSeen,
    Report,
)
from payonce_model.core.cases import Case, CaseKind
from payonce_model.core.draft import Draft
from payonce_model.core.money import Money
from payonce_model.core.provenance import Provenance
from payonce_model.core.records import derived_id, evolve
from payonce_model.core.refusals import NotFound, Refusal
from payonce_model.core.time import Instant
from payonce_model.lifecycles.dispute import OVERTURNED, WON
from payonce_model.lifecycles.refund import FAILED, RETURNED
from payonce_model.orders import rebuilding as orders
from payonce_model.orders.records import Order
from payonce_model.payments import charges, rebuilding, strays
from payonce_model.payments.decide import ChargeOwner, decide, holder_of, payment_of
from payonce_model.payments.inputs import Listed
from payonce_model.payments.operations import FALLBACKS_TERM, LINK_TERM
from payonce_model.payments.records import DIGEST_OF, Fallback, Payment, PaymentParams

# Pairs of states for which some providers have one word.
_SYNONYMS = ({FAILED, RETURNED}, {WON, OVERTURNED})


class Finding(Enum):
    KNOWN = auto()
    NEWS = auto()
    LOST = auto()  # it is for `rebuild`
    FOREIGN = auto()


class InTheWay(Exception):
    """A lost payment took this open one's reference or owner, so this one had ended by then."""

    def __init__(self, payment_id: str) -> None:
        self.payment_id = payment_id


def look_at(draft: Draft, item: ListedCharge | Report, since: Instant) -> Finding:
    """The database is known to be whole up to `since`."""
    seen = item.seen if isinstance(item, ListedCharge) else item
    payment = payment_of(draft, seen)
    if payment is None:
        return _missing(draft, item, since) if isinstance(item, ListedCharge) else Finding.FOREIGN
    if not strays.is_current(payment, draft.policy.account.name):
        return _at_another_account(draft, payment, item, since)
    if isinstance(item, ListedCharge):
        _check_steps(draft, payment, item, since)
    if not _is_news(draft, payment, item):
        return Finding.KNOWN
    decide(draft, payment.id, Listed(seen))
    return Finding.NEWS


def _at_another_account(
    draft: Draft, payment: Payment, item: ListedCharge | Report, since: Instant
) -> Finding:
    """It is what an earlier attempt left behind, or a later attempt that the database has lost."""
    if not isinstance(item, ListedCharge):
        return Finding.KNOWN
    seen, account, provenance = item.seen, draft.policy.account.name, item.provenance
    is_ahead = any(way.provider_account == account for way in payment.params.fallbacks)
    if is_ahead and provenance and recovery.is_ours(draft, provenance):
        if not recovery.notice_missing(draft, provenance, since):
            return Finding.FOREIGN
        _, later, _ = _own_terms(draft, provenance)
        rebuilding.rebuild_attempt(draft, payment.id, item, later)
        return Finding.NEWS
    is_hold = seen.status is ChargeStatus.AUTHORIZED and not payment.release(account, seen.subject)
    if is_hold or (seen.is_captured and not payment.case(CaseKind.STRAY_CHARGE, seen.subject)):
        decide(draft, payment.id, Listed(seen))
        return Finding.NEWS
    return Finding.KNOWN


def _missing(draft: Draft, listed: ListedCharge, since: Instant) -> Finding:
    provenance = listed.provenance
    if provenance and recovery.is_ours(draft, provenance):
        return (
            Finding.LOST if recovery.notice_missing(draft, provenance, since) else Finding.FOREIGN
        )
    if listed.seen.payment_id and provenance is None and listed.seen.is_captured:
        summary = (
            f"The provider says that {listed.seen}. It was made by payonce 0.1.0, and this "
            "database lacks it. There may be more. If this database was restored, or they should "
            "be here, take them in with `payonce import`."
        )
        case_id = derived_id("case", CaseKind.UNCLAIMED_CHARGES)
        recovery.open_once(
            draft, Case(case_id, CaseKind.UNCLAIMED_CHARGES, listed.seen.subject, summary)
        )
    return Finding.FOREIGN


def _check_steps(draft: Draft, payment: Payment, listed: ListedCharge, since: Instant) -> None:
    """A payment that we hold may have lost its later calls: a second step, or a capture."""
    made_by, captured_by = listed.provenance, listed.captured_by
    was_tried = listed.seen.status not in (ChargeStatus.CREATED, ChargeStatus.CANCELED)
    # With one step, a charge can be ahead of us, but not one that we had made sure never arrived.
    is_impossible = draft.policy.traits.two_step or (payment.is_ended and listed.seen.is_captured)
    is_reported = payment.case(CaseKind.STRAY_CHARGE, listed.seen.subject)
    is_unnamed = is_impossible and payment.provider_charge_id is None and not is_reported
    if made_by and recovery.is_ours(draft, made_by) and was_tried and is_unnamed:
        recovery.notice_missing(draft, made_by, since)
    if captured_by and recovery.is_ours(draft, captured_by) and listed.seen.is_captured:
        if payment.is_open and not payment.operation(OperationKind.CAPTURE):
            recovery.notice_missing(draft, captured_by, since)
        if recovery.is_holding(draft):
            recovery.rebuild_key(draft, captured_by.cause, payment.id, payment.id)


def _is_news(draft: Draft, payment: Payment, item: ListedCharge | Report) -> bool:
    if isinstance(item, ListedCharge):
        seen = item.seen
        if payment.is_open and charges.is_ours(payment, seen):
            return seen.status is not payment.charge_status
        if seen.status is ChargeStatus.AUTHORIZED and not draft.policy.traits.has_fence:
            # A request that came late has held money, and its webhook may be lost.
            release = payment.release(draft.policy.account.name, seen.subject)
            is_late = payment.is_ended or not charges.is_ours(payment, seen)
            return is_late and not (release and release.is_seen)
        is_expected = payment.is_paid and charges.is_ours(payment, seen)
        is_reported = payment.case(CaseKind.STRAY_CHARGE, seen.subject)
        return seen.is_captured and not is_expected and not is_reported
    held: list[object]
    if isinstance(item, RefundSeen):
        held = [r.state for r in payment.refunds if r.provider_refund_id == item.subject]
    elif isinstance(item, DisputeSeen):
        held = [d.state for d in payment.disputes if d.provider_dispute_id == item.subject]
    else:
        return not payment.case(CaseKind.UNKNOWN_STATUS, item.subject)
    return not any(state is item.status or {state, item.status} in _SYNONYMS for state in held)


def rebuild(
    draft: Draft,
    listed: ListedCharge,
    customer_id: str | None,
    calendar: Calendar,
    *,
    may_wait: bool,
) -> None:
    """`customer_id` is the one that has the charge's digest, if the database has such a one.

    While `may_wait`, raises InTheWay for a payment that the caller should cancel first.
    """
    payment_id, provenance = listed.seen.payment_id, listed.provenance
    assert payment_id
    assert provenance
    if draft.get(Payment, payment_id):
        return
    link_id, names, provenance = _own_terms(draft, provenance)
    link = draft.find(PaymentLink, link_id) if link_id else None
    listed = evolve(listed, provenance=provenance)
    if provenance.reference != draft.policy.install.digest("reference", listed.reference or ""):
        # It had none, or it was not sent, or somebody has edited it at the provider.
        digest = provenance.reference
        listed = evolve(listed, reference=digest and f"{DIGEST_OF}{digest}")
    owner = _owner(draft, provenance)
    holder = holder_of(draft, listed.reference) if listed.reference else None
    if holder and draft.read(Payment, holder.payment_id).created_at > listed.created_at:
        names = []  # it had ended at every account before that one began
    # With fallbacks, the payment may have gone on to pay elsewhere.
    is_dead = charges.is_dead(listed.seen, draft.policy.traits) and not names
    if may_wait and not is_dead:
        at_link = link and link.open_attempt_id
        for rival_id in (holder and holder.payment_id, _open_payment_of(owner), at_link):
            if rival_id and draft.read(Payment, rival_id).is_open:
                raise InTheWay(rival_id)
    unknown = link.customer_id if link else f"{DIGEST_OF}{provenance.customer}"
    params = rebuilding.params_of(listed, owner.customer_id if owner else customer_id or unknown)
    fallbacks = tuple(Fallback(name, is_lost=True) for name in names)
    params = evolve(params, link_id=link_id, fallbacks=fallbacks)
    if link and link.purpose is Purpose.PAYMENT:
        params = evolve(params, description=link.description, metadata=link.metadata)
    if holder and not is_dead:
        params = evolve(params, reference=None)
        _report_double(draft, listed, holder.payment_id)
    is_placed = provenance.parent_id is None
    if is_placed:
        rebuilding.rebuild(draft, payment_id, params, listed)
    else:
        is_placed = _rebuild_for_owner(draft, listed, params, owner, calendar, is_dead=is_dead)
    if link:
        links.take_in(draft, link, draft.read(Payment, payment_id))
    recovery.rebuild_key(draft, provenance.cause, payment_id, payment_id if is_placed else None)
    if listed.captured_by and listed.seen.is_captured:
        recovery.rebuild_key(draft, listed.captured_by.cause, payment_id, payment_id)


def _own_terms(draft: Draft, provenance: Provenance) -> tuple[str | None, list[str], Provenance]:
    """A charge's link and untried accounts, and its provenance as its payment's owner gave it."""
    link_id, provenance = _without_term(provenance, LINK_TERM)
    accounts, provenance = _without_term(provenance, FALLBACKS_TERM)
    names = [name for name in (accounts or "").split("+") if name in draft.policy.accounts]
    return link_id, names, provenance


def _without_term(provenance: Provenance, opening: str) -> tuple[str | None, Provenance]:
    if not provenance.terms or not provenance.terms[-1].startswith(opening):
        return None, provenance
    value = provenance.terms[-1].removeprefix(opening)
    return value, evolve(provenance, terms=provenance.terms[:-1])


def _owner(draft: Draft, provenance: Provenance) -> Order | Subscription | None:
    """A renewal may be lost where its subscription is not, so its terms name that."""
    if provenance.parent_id is None:
        return None
    named = provenance.terms[0] if provenance.terms else provenance.parent_id
    return draft.find(Order, provenance.parent_id) or draft.find(Subscription, named)


def _open_payment_of(owner: Order | Subscription | None) -> str | None:
    if isinstance(owner, Order):
        return orders.open_payment_of(owner)
    return renewals.open_payment_of(owner) if owner else None


def _rebuild_for_owner(
    draft: Draft,
    listed: ListedCharge,
    params: PaymentParams,
    owner: Order | Subscription | None,
    calendar: Calendar,
    *,
    is_dead: bool,
) -> bool:
    """Returns whether its owner is here and agrees. A charge that took nothing changes no owner."""
    payment_id, provenance = listed.seen.payment_id, listed.provenance
    assert payment_id
    assert provenance
    terms, ready, trouble = provenance.terms, None, "The database has lost it too."
    try:
        with draft.undone_if_it_fails():
            ready = _prepare(draft, owner, terms, params.amount, calendar, is_dead=is_dead)
    except Refusal as refusal:
        trouble = refusal.detail
    except NotFound as missing:
        trouble = f"The database has lost its {missing.noun}."
    if isinstance(ready, Renewal):
        # By the provider's clock it may seem to be from just before its period.
        listed = evolve(listed, created_at=max(listed.created_at, ready.starts_at))
        metadata = ("subscription_id", ready.parent_id), ("prompt", terms[3])
        off_session = Prompt(terms[3]).is_off_session
        params = evolve(params, owner_id=ready.id, off_session=off_session, metadata=metadata)
    elif ready:
        params = evolve(params, owner_id=ready.id, metadata=(("order_id", ready.id),))
    else:
        # A renewal's reference would keep its period from ever being charged.
        params = evolve(params, reference=None)
    payment = rebuilding.rebuild(draft, payment_id, params, listed)
    if is_dead:
        return ready is not None
    if isinstance(ready, Renewal):
        renewals.take_in(draft, ready, terms, payment)
    elif ready:
        orders.take_in(draft, ready, payment)
    else:
        _report_lost_owner(draft, payment, provenance, trouble)
    return ready is not None


def _prepare(
    draft: Draft,
    owner: Order | Subscription | None,
    terms: tuple[str, ...],
    amount: int,
    calendar: Calendar,
    *,
    is_dead: bool,
) -> Order | Renewal | None:
    if isinstance(owner, Subscription):
        renewal = renewals.renewal_for(draft, owner, terms, calendar)
        if not is_dead:
            renewals.require_payable(draft, renewal)
        return renewal
    return orders.hold_again(draft, owner, terms, amount) if owner and not is_dead else owner


def _report_lost_owner(draft: Draft, payment: Payment, provenance: Provenance, why: str) -> None:
    assert provenance.parent_id
    # A signup's terms end with its reference, under which its customer would sign up again.
    is_signup = len(provenance.terms) == 5 and provenance.terms[4].startswith("sbr_")
    case_id = recovery.lost_owner_case_id(
        provenance.terms[4] if is_signup else provenance.parent_id
    )
    if draft.get(Case, case_id):
        case_id = recovery.lost_owner_case_id(payment.id)
    summary = (
        f"{payment.id}, of {Money(payment.amount, payment.currency)}, was rebuilt after a restore "
        f"and cannot be given to {provenance.parent_id}, which it was for. {why} Refund it, or "
        "give the customer what they paid for. The same order or signup is refused until this "
        "case is resolved."
    )
    draft.cases.append(
        Case(case_id, CaseKind.OWNER_LOST, provenance.parent_id, summary, payment.id)
    )


def _report_double(draft: Draft, listed: ListedCharge, holder_id: str) -> None:
    payment_id = listed.seen.payment_id
    summary = (
        f"{payment_id} was rebuilt after a restore, and {holder_id} has its reference now. The "
        "customer may have paid twice for one thing. If so, refund one of them."
    )
    case_id = derived_id("case", CaseKind.REFERENCE_TAKEN, payment_id)
    draft.cases.append(Case(case_id, CaseKind.REFERENCE_TAKEN, holder_id, summary, payment_id))


def is_importable(draft: Draft, listed: ListedCharge) -> bool:
    """A charge that is still open belongs to whoever made it, and they may yet capture it."""
    is_ours = recovery.is_ours(draft, listed.provenance)
    return listed.seen.is_captured and not is_ours and not payment_of(draft, listed.seen)


def import_charge(draft: Draft, listed: ListedCharge, since: tuple[Report, ...]) -> bool:
    """Returns whether it was taken in now. One that another payonce made keeps its id."""
    seen = listed.seen
    owner = draft.get(ChargeOwner, seen.subject)
    if owner or not is_importable(draft, listed):
        return False
    payment_id = seen.payment_id or derived_id("pay", draft.policy.account.name, seen.subject)
    params = rebuilding.params_of(listed, listed.provider_customer_id or "imported")
    if params.reference and holder_of(draft, params.reference):
        params = evolve(params, reference=None)
    rebuilding.adopt(draft, payment_id, params, listed, since)
    return True
