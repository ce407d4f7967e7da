"""Making a link, paying at it, and ending it.

How it charges once. A link has at most one open attempt, and the commit that opens a payment also
writes that on the link. Each form names the attempt that it would be. So a second tab, a double
click and a form from before a decline all find that attempt made, and change nothing. A link for an
order or a renewal pays through that record's own decision, which allows one payment at a time too.
Each attempt is at the provider account whose form was sent, and the rule holds across them all.
"""

from contextlib import suppress
from dataclasses import dataclass, field

from payonce_model.billing.records import Calendar, Renewal
from payonce_model.billing.subscriptions import give_method
from payonce_model.collecting import owners
from payonce_model.collecting.records import (
    DEFAULT_LIFETIME,
    LONGEST_LIFETIME,
    MAX_ATTEMPTS,
    MAX_CHECKS,
    ExpiryReason,
    PaymentLink,
    Purpose,
    address_of,
    link_id_at,
)
from payonce_model.core.calls import CaptureMode
from payonce_model.core.cases import CaseKind
from payonce_model.core.draft import Draft, Work
from payonce_model.core.money import Money
from payonce_model.core.records import AuditType, Record, evolve
from payonce_model.core.refusals import Invalid, Refusal, illegal
from payonce_model.core.time import DAY, Instant
from payonce_model.lifecycles.payment import REQUIRES_ACTION
from payonce_model.lifecycles.payment_link import COMPLETED, EXPIRED, OPEN
from payonce_model.lifecycles.renewal import PAID, WAIVED
from payonce_model.lifecycles.saved_method import ACTIVE, FAILED
from payonce_model.payments import methods
from payonce_model.payments.decide import decide
from payonce_model.payments.declines import TECHNICAL_REASONS, advice_on
from payonce_model.payments.inputs import Cancel, Confirm, Sync
from payonce_model.payments.methods import SavedMethod
from payonce_model.payments.rebuilding import restore_details
from payonce_model.payments.records import METHOD_PREFIX, Payment

# Of a link that payonce makes unasked. It is sent by email, and may lie there for a while.
OFFER_LIFETIME = 30 * DAY
_NUMBERS = range(1, MAX_ATTEMPTS + 1)


@dataclass(frozen=True, kw_only=True)
class NewLink:
    """It names an amount, an order, a renewal or a subscription, or only a customer."""

    seed: str
    customer_id: str | None = None
    amount: int | None = None
    currency: str | None = None
    order_id: str | None = None
    renewal_id: str | None = None
    subscription_id: str | None = None
    reference: str | None = None
    description: str | None = None
    metadata: tuple[tuple[str, str], ...] = ()
    capture: CaptureMode = CaptureMode.AUTOMATIC
    save_method: bool | None = None
    return_url: str | None = None
    locale: str | None = None
    expires_at: Instant | None = None


@dataclass(frozen=True)
class Submission:
    """A customer's form."""

    number: int
    token: str
    # Where their bank sends them back to: the link's own page.
    return_url: str = field(repr=False)


# Making one.


def create(draft: Draft, new: NewLink) -> PaymentLink:
    expires_at = draft.now + DEFAULT_LIFETIME if new.expires_at is None else new.expires_at
    if not draft.now < expires_at <= draft.now + LONGEST_LIFETIME:
        raise Invalid(f"`expires_at` must be within the next {LONGEST_LIFETIME // DAY} days.")
    link = PaymentLink(
        id=_id_of(draft, new.seed),
        seed=new.seed,
        purpose=Purpose.PAYMENT if new.amount else Purpose.SAVE_METHOD,
        customer_id=new.customer_id or "",
        amount=new.amount,
        currency=new.currency,
        reference=new.reference,
        description=new.description,
        metadata=new.metadata,
        capture=new.capture,
        save_method=not new.amount if new.save_method is None else new.save_method,
        return_url=new.return_url,
        locale=new.locale,
        expires_at=expires_at,
        due_at=expires_at,
    )
    if new.order_id:
        link = owners.for_order(
            draft, evolve(link, save_method=bool(new.save_method)), new.order_id
        )
    elif new.renewal_id:
        link = owners.for_renewal(draft, link, new.renewal_id)
    elif new.subscription_id:
        link = owners.for_subscription(draft, link, new.subscription_id)
    if new.customer_id not in (None, link.customer_id):
        raise Invalid(f"{link.parent_id} is another customer's.")
    limit = draft.policy.risk.amount_limits.get(link.currency or "")
    if link.currency and limit is not None and (link.amount or 0) > limit:
        raise Invalid(f"This merchant's limit for one payment is {Money(limit, link.currency)}.")
    link = draft.add(link, f"for {link.parent_id or link.purpose}")
    return _find_lost_payments(draft, link) if draft.first_version > 1 else link


def _id_of(draft: Draft, seed: str) -> str:
    return link_id_at(address_of(draft.policy.install, seed))


def offer_for_renewal(draft: Draft, payment: Payment) -> None:
    """Follows every payment. A renewal that only its customer can cure gets one link."""
    params = payment.params
    if not (payment.is_ended and params.off_session and advice_on(payment).needs_customer):
        return
    renewal = draft.get(Record, params.owner_id) if params.owner_id else None
    if isinstance(renewal, Renewal) and not draft.get(Record, _id_of(draft, renewal.id)):
        expires_at = draft.now + OFFER_LIFETIME
        with suppress(Refusal, Invalid):  # it has been waived, or is over the limit
            create(draft, NewLink(seed=renewal.id, renewal_id=renewal.id, expires_at=expires_at))


def follow_renewal(draft: Draft, renewal: Renewal) -> None:
    """Ends that link, once the renewal is settled some other way."""
    has_failed = renewal.attempts > (renewal.state is PAID)
    if renewal.state in (PAID, WAIVED) and has_failed:
        link = draft.get(Record, _id_of(draft, renewal.id))
        if isinstance(link, PaymentLink):
            review(draft, link)


# What the customer does.


def submit(draft: Draft, link_id: str, form: Submission, calendar: Calendar) -> PaymentLink:
    """A form that is out of date changes nothing, and its tab is shown the link as it stands."""
    link = read(draft, link_id)
    if link.state is not OPEN or link.open_attempt_id or form.number != link.attempts + 1:
        return link
    if not link.next_attempt_at <= draft.now < link.expires_at:
        return link
    begun = evolve(
        link, attempts=form.number, attempted_at=draft.now, checks=0, failure_reason=None
    )
    if link.purpose is Purpose.SAVE_METHOD:
        method_id = link.attempt_id(METHOD_PREFIX, form.number)
        methods.begin_setup(
            draft, method_id, link.customer_id, form.token, form.return_url, link.id
        )
        return _begin(draft, begun, method_id)
    payment_id = link.attempt_id("pay", form.number)
    payment = owners.pay(draft, link, payment_id, form.token, form.return_url, calendar)
    link = _begin(draft, evolve(begun, payment_id=payment.id), payment.id)
    return _follow(draft, link, payment)


def _begin(draft: Draft, link: PaymentLink, attempt_id: str) -> PaymentLink:
    tried = draft.policy.account.name
    if link.has_just_failed and (left := link.failed_accounts[-1]) != tried:
        draft.note(link, AuditType.FAILED_OVER, f"the account {left} failed, so {tried} is tried")
        link = evolve(link, failovers=(*link.failovers, (left, tried)))
    begun = evolve(link, open_attempt_id=attempt_id, due_at=None, has_just_failed=False)
    return draft.revise(begun, f"{attempt_id} is attempt {link.attempts}", "attempt_started")


def check(draft: Draft, link_id: str, action_result: str | None = None) -> SavedMethod | None:
    """The customer is back from their bank. Returns a method that the caller should ask about."""
    link = draft.read(PaymentLink, link_id)
    if not link.open_attempt_id or link.checks >= MAX_CHECKS:
        return None
    draft.put(evolve(link, checks=link.checks + 1))
    if link.purpose is Purpose.SAVE_METHOD:
        return draft.read(SavedMethod, link.open_attempt_id)
    payment = draft.read(Payment, link.open_attempt_id)
    is_awaited = action_result and payment.state is REQUIRES_ACTION and not payment.stop
    decide(draft, payment.id, Confirm(action_result) if is_awaited else Sync())
    return None


def abandon(draft: Draft, link_id: str, number: int, why: str) -> PaymentLink:
    """The customer gives up at 3-D Secure. The next attempt waits until this one cannot pay."""
    link = draft.read(PaymentLink, link_id)
    if not link.open_attempt_id or number != link.attempts:
        return link
    if link.purpose is Purpose.SAVE_METHOD:
        methods.fail(draft, draft.read(SavedMethod, link.open_attempt_id), why)
    else:
        payment = draft.read(Payment, link.open_attempt_id)
        if payment.state is REQUIRES_ACTION and not payment.stop:
            decide(draft, payment.id, Cancel(why))
    return link


def note_outage(draft: Draft, link_id: str) -> None:
    """This account could not be reached, before any attempt began."""
    link = draft.read(PaymentLink, link_id)
    if (noted := _with_failed(link, draft.policy.account.name)) != link:
        draft.put(noted)


# Following an attempt.


def follow_payment(draft: Draft, payment: Payment) -> None:
    if payment.params.link_id and (link := draft.find(PaymentLink, payment.params.link_id)):
        _follow(draft, link, payment)


def _follow(draft: Draft, link: PaymentLink, payment: Payment) -> PaymentLink:
    if payment.is_approved and link.state is not COMPLETED:
        paid = evolve(link, payment_id=payment.id, saved_method_id=payment.saved_method_id)
        return _complete(draft, paid, f"{payment.id} is {payment.state}")
    if payment.is_ended and payment.id == link.open_attempt_id:
        return _fail(draft, link, payment.failure_reason, payment.account.name)
    return link


def follow_method(draft: Draft, method: SavedMethod) -> None:
    link = draft.find(PaymentLink, method.parent_id) if method.parent_id else None
    if link and method.state is ACTIVE:
        if link.subscription_id:
            subscription = give_method(draft, link.subscription_id, method.id)
            link = evolve(link, due_renewal_id=owners.due_renewal_id(draft, subscription))
        if method.id == link.open_attempt_id:
            _complete(draft, evolve(link, saved_method_id=method.id), f"{method.id} was saved")
        elif link.saved_method_id is None:
            draft.revise(link, f"{method.id} was saved", saved_method_id=method.id)
    elif link and method.state is FAILED and method.id == link.open_attempt_id:
        _fail(draft, link, method.failure_reason, method.provider_account)


def _complete(draft: Draft, link: PaymentLink, reason: str) -> PaymentLink:
    cleared = dict.fromkeys(("open_attempt_id", "due_at", "expiry_reason", "failure_reason"))
    return draft.fire(link, "find_paid" if link.state is EXPIRED else "complete", reason, **cleared)


def _fail(draft: Draft, link: PaymentLink, why: str | None, account: str) -> PaymentLink:
    if why in TECHNICAL_REASONS:
        link = _with_failed(link, account)
    reason = f"{link.open_attempt_id} ended: {why}"
    due_at = link.expires_at if link.state is OPEN else None
    ended = evolve(link, open_attempt_id=None, failure_reason=why, due_at=due_at)
    return review(draft, draft.revise(ended, reason, "attempt_failed"))


def _with_failed(link: PaymentLink, account: str) -> PaymentLink:
    earlier = (each for each in link.failed_accounts if each != account)
    return evolve(link, failed_accounts=(*earlier, account), has_just_failed=True)


# Ending one.


def read(draft: Draft, id: str) -> PaymentLink:
    return review(draft, draft.read(PaymentLink, id))


def review(draft: Draft, link: PaymentLink) -> PaymentLink:
    """Expires it if it should have. While an attempt is open it cannot, since that may pay."""
    if link.state is not OPEN or link.open_attempt_id or not (why := _expiry(draft, link)):
        return link
    draft.read(PaymentLink, link.id)
    return draft.fire(link, "expire", why, expiry_reason=why, due_at=None)


def _expiry(draft: Draft, link: PaymentLink) -> ExpiryReason | None:
    if link.expiry_reason:
        return link.expiry_reason
    if link.attempts >= MAX_ATTEMPTS:
        return ExpiryReason.TOO_MANY_ATTEMPTS
    if draft.now >= link.expires_at and Work.DEADLINES not in draft.paused:
        return ExpiryReason.TIMED_OUT
    return None if owners.is_payable(draft, link) else ExpiryReason.NOT_PAYABLE


def expire(draft: Draft, link_id: str) -> PaymentLink:
    """On request. An open attempt is canceled first, and may complete the link instead."""
    link = draft.read(PaymentLink, link_id)
    if link.state is COMPLETED:
        raise illegal("A link that is completed cannot be expired.")
    if link.expiry_reason:
        return link
    link = evolve(link, expiry_reason=ExpiryReason.REQUESTED)
    if not (attempt_id := link.open_attempt_id):
        return review(draft, link)
    if link.purpose is Purpose.SAVE_METHOD:
        methods.fail(draft, draft.read(SavedMethod, attempt_id), "canceled_by_merchant")
    else:
        decide(draft, attempt_id, Cancel())
    return draft.revise(link, f"it is to expire once {attempt_id} has ended")


# After a restore.


def take_in(draft: Draft, link: PaymentLink, payment: Payment) -> PaymentLink:
    """Gives the link a payment that was rebuilt, so that it is neither paid nor tried again."""
    if link.state is COMPLETED:
        if not payment.is_ended:
            summary = (
                f"{payment.id} was rebuilt after a restore, and {link.payment_id} has completed "
                "its link. The customer may have paid twice. If so, refund one of them."
            )
            link = draft.revise(link, f"{payment.id} was rebuilt")
            draft.open_case(link, CaseKind.REFERENCE_TAKEN, summary, payment.id)
        return link
    number = next((n for n in _NUMBERS if link.attempt_id("pay", n) == payment.id), 0)
    link = evolve(link, attempts=max(link.attempts, number))
    if payment.is_open:
        link = evolve(link, open_attempt_id=payment.id, payment_id=payment.id, due_at=None)
    return _follow(draft, draft.revise(link, f"{payment.id} was rebuilt"), payment)


def _find_lost_payments(draft: Draft, link: PaymentLink) -> PaymentLink:
    """A link that was lost is made again by the same request, and may have been paid."""
    ids = [link.attempt_id("pay", number) for number in _NUMBERS]
    draft.need(Payment, ids)
    for payment in filter(None, [draft.find(Payment, each) for each in ids]):
        link = take_in(draft, link, payment)
    if link.purpose is Purpose.PAYMENT and link.payment_id:
        restore_details(draft, link.payment_id, owners.params_of(link))
    return link
