"""The list of payments, a customer, and a payment."""

from payonce.console.charged import verdict_on
from payonce.console.diagram import draw
from payonce.console.outcomes import Notice, outcome
from payonce.console.pages.commerce import address_of, records_of
from payonce.console.routing import page
from payonce.console.timeline import timeline
from payonce.console.visit import MAX_ROWS, Answer, Visit, link
from payonce.errors import not_found
from payonce.store import cases, inquiries, ledger, payments, receipts
from payonce.store.paging import Window
from payonce.store.payments import AuditEntryView
from payonce.store.payouts import payouts_of
from payonce.views import payment_view
from payonce_model.lifecycles import PAYMENT
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.money import Money
from payonce_model.payments import debts
from payonce_model.payments.records import Payment


@page("GET", "/payments")
async def list_payments(visit: Visit) -> Answer:
    state = visit.query("state", PaymentState)
    found = await payments.list_payments(
        visit.database, visit.merchant_id, visit.window(), state=state
    )
    states = [each for each in PAYMENT.states if each not in PAYMENT.entries]
    return visit.render("payments", payments=found, state=state, states=states)


# The id is in the query because it is the merchant's own text, which may be "..", or hold a slash.
@page("GET", "/customer")
async def show_customer(visit: Visit) -> Answer:
    customer_id: str = visit.query("id") or ""
    found = await payments.list_payments(
        visit.database, visit.merchant_id, visit.window(), customer_id=customer_id
    )
    records = await records_of(visit, customer_id)
    if not found.data and not any(each.data for each in records.values()):
        raise not_found("customer")
    verdict = await verdict_on(visit, customer_id)
    return visit.render(
        "customer", customer_id=customer_id, payments=found, verdict=verdict, records=records
    )


@page("GET", "/payments/{payment_id}")
async def show_payment(visit: Visit) -> Answer:
    return await payment_page(visit)


async def payment_page(visit: Visit, status: int = 200, notice: Notice | None = None) -> Answer:
    database, merchant_id = visit.database, visit.merchant_id
    payment = await visit.engine.load(visit.caller.merchant, visit.path("payment_id"))
    newest = await payments.list_audit_entries(database, merchant_id, payment.id, Window(MAX_ROWS))
    trail = newest.data[::-1]
    keys = await inquiries.keys_of(database, merchant_id, payment.id)
    nouns = {part.id: type(part).__name__.lower() for part in payment.refunds + payment.disputes}
    rows = Window(MAX_ROWS, oldest_first=True)
    return visit.render(
        "payment",
        status,
        payment=payment_view(payment),
        owner=await address_of(visit, payment.terms.owner_id),
        refunds=payment.refunds,
        disputes=payment.disputes,
        notice=notice or await _notice(visit, payment, trail),
        verdict=await verdict_on(visit, payment.terms.customer_id),
        moments=timeline(trail, keys, nouns),
        is_trail_cut=newest.has_more,
        keys=[use.key for use in keys if use.scope == "POST /payments"],
        diagram=draw(PAYMENT, await inquiries.steps_of(database, merchant_id, payment.id)),
        postings=await ledger.list_postings(database, merchant_id, rows, payment_id=payment.id),
        cases=(await cases.list_cases(database, merchant_id, rows, payment_id=payment.id)).data,
        payouts=await payouts_of(database, merchant_id, payment),
        **_offers(payment),
    )


def _offers(payment: Payment) -> dict[str, object]:
    """Which forms are worth showing. The model has the last word on each."""
    is_free = not payment.pending_action
    refundable = 0 if payment.amount_disputed else payment.amount_refundable
    return {
        "capturable": is_free
        and payment.state is PaymentState.AUTHORIZED
        and Money(payment.amount, payment.currency),
        "can_cancel": PAYMENT.allows("cancel", payment.state) and not payment.stop,
        "refundable": refundable and Money(refundable, payment.currency),
        "reissuable": debts.unsent(payment),
        "debt": payment.debt,
    }


async def _notice(visit: Visit, payment: Payment, trail: list[AuditEntryView]) -> Notice | None:
    verb: str | None = visit.query("did")
    once: str | None = visit.query("once")
    if not verb or not once:
        return None
    scope, now = f"POST {link(f'/payments/{payment.id}/{verb}')}", visit.engine.clock()
    key = await receipts.find_key(visit.database, visit.merchant_id, once, scope, now)
    return outcome(verb, key, payment, trail) if key else None
