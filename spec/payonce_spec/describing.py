"""The model's records and the provider's books, as the plain records that invariants read."""

from collections.abc import Iterable

from payonce_model.payments.policy import Traits
from payonce_model.payments.records import Payment
from payonce_spec.invariants.books import Ledger, Posting
from payonce_spec.invariants.records import Charge, Ours, Part, TheirPart, Theirs
from payonce_spec.provider import Books, can_still_pay


def describe_payment(payment: Payment) -> Ours:
    return Ours(
        id=payment.id,
        state=payment.state.value,
        amount=payment.amount,
        currency=payment.currency,
        reference=payment.terms.reference,
        provider_charge_id=payment.provider_charge_id,
        pending_action=payment.pending_action and payment.pending_action.value,
        amount_captured=payment.amount_captured,
        amount_refunded=payment.amount_refunded,
        amount_refundable=payment.amount_refundable,
        amount_owed=payment.amount_owed,
        amount_disputed=payment.amount_disputed,
        amount_charged_back=payment.amount_charged_back,
        net=payment.net,
        refunds=tuple(
            Part(r.id, r.state.value, r.amount, r.provider_refund_id, r.version)
            for r in payment.refunds
        ),
        disputes=tuple(
            Part(d.id, d.state.value, d.amount, d.provider_dispute_id, d.version)
            for d in payment.disputes
        ),
        version=payment.version,
        amount_paid_elsewhere=payment.amount_paid_elsewhere,
    )


def describe_ledger(payment: Payment, postings: Iterable[Posting]) -> Ledger:
    fees = (payment.fee, *(dispute.fee for dispute in payment.disputes))
    return Ledger(
        describe_payment(payment),
        tuple(postings),
        tuple((fee.currency, fee.amount) for fee in fees if fee),
        tuple((held.currency, held.received - held.returned) for held in payment.suspense),
    )


def describe_books(books: Books, traits: Traits) -> Theirs:
    return Theirs(
        tuple(
            Charge(c.subject, c.amount_captured or 0, can_still_pay(c, traits))
            for c in books.charges
        ),
        tuple(TheirPart(r.subject, r.status.value, r.amount, r.refund_id) for r in books.refunds),
        tuple(TheirPart(d.subject, d.status.value, d.amount) for d in books.disputes),
    )
