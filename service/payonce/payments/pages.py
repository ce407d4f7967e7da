"""The console's pages for payments and customers, and what can be done from them."""

import asyncio
from collections.abc import Callable

from payonce.cases.queries import list_cases
from payonce.db.paging import Window
from payonce.errors import Problem, invalid_request, not_found
from payonce.kernel import receipts
from payonce.kernel.api_keys import Role
from payonce.kernel.idempotency import Caller
from payonce.kernel.journal import AuditEntryView
from payonce.payments import ledger, queries
from payonce.payments.charged import verdict_on
from payonce.payments.commands import run_command
from payonce.payments.queries import keys_of, steps_of
from payonce.payments.schemas import payment_view
from payonce.settlement.payout_queries import payouts_of
from payonce.web.console.diagram import draw
from payonce.web.console.outcomes import Notice, outcome
from payonce.web.console.records import address_of, records_of
from payonce.web.console.routing import Page, page
from payonce.web.console.timeline import timeline
from payonce.web.console.visit import MAX_ROWS, Answer, Visit, link, redirect
from payonce_model.core.money import MAX_AMOUNT, Money
from payonce_model.lifecycles import PAYMENT
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.payments import debts
from payonce_model.payments.inputs import Cancel, Capture, Command, Reissue, RequestRefund, Sync
from payonce_model.payments.records import Payment


@page("GET", "/payments")
async def list_payments(visit: Visit) -> Answer:
    state = visit.query("state", PaymentState)
    found = await queries.list_payments(
        visit.database, visit.merchant_id, visit.window(), state=state
    )
    states = [each for each in PAYMENT.states if each not in PAYMENT.entries]
    return visit.render("payments", payments=found, state=state, states=states)


# The id is in the query because it is the merchant's own text, which may be "..", or hold a slash.
@page("GET", "/customer")
async def show_customer(visit: Visit) -> Answer:
    customer_id: str = visit.query("id") or ""
    found = await queries.list_payments(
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
    payment = await visit.kernel.load(visit.caller.merchant.id, Payment, visit.path("payment_id"))
    newest = await visit.kernel.journal(merchant_id).trail(payment.id, Window(MAX_ROWS))
    trail = newest.data[::-1]
    keys = await keys_of(database, merchant_id, payment.id)
    nouns = {part.id: type(part).__name__.lower() for part in payment.refunds + payment.disputes}
    rows = Window(MAX_ROWS, oldest_first=True)
    return visit.render(
        "payment",
        status,
        payment=payment_view(payment),
        owner=await address_of(visit, payment.params.owner_id),
        refunds=payment.refunds,
        disputes=payment.disputes,
        notice=notice or await _notice(visit, payment, trail),
        verdict=await verdict_on(visit, payment.params.customer_id),
        moments=timeline(trail, keys, nouns),
        is_trail_cut=newest.has_more,
        keys=[use.key for use in keys if use.scope == "POST /payments"],
        diagram=draw(PAYMENT, await steps_of(database, merchant_id, payment.id)),
        postings=await ledger.list_postings(database, merchant_id, rows, payment_id=payment.id),
        cases=(await list_cases(database, merchant_id, rows, payment_id=payment.id)).data,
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
    scope, now = f"POST {link(f'/payments/{payment.id}/{verb}')}", visit.kernel.clock()
    key = await receipts.find_key(visit.database, visit.merchant_id, once, scope, now)
    return outcome(verb, key, payment, trail) if key else None


WATCH_SECONDS = 0.1
_SENT_BEFORE = "This form was sent before with another amount. Check the timeline first."


def _amount(visit: Visit, payment: Payment) -> int:
    try:
        amount = Money.from_major(visit.field("amount"), payment.currency).amount
    except ValueError as error:
        raise invalid_request(f"{error}.") from None
    if not 0 < amount <= MAX_AMOUNT:
        raise invalid_request("The amount must be above zero, and within the payment.")
    return amount


def _action(verb: str, role: Role, read: Callable[[Visit, Payment], Command]) -> Page:
    async def act(visit: Visit) -> Answer:
        payment = await visit.kernel.load(
            visit.caller.merchant.id, Payment, visit.path("payment_id")
        )
        try:
            command = read(visit, payment)
            content = (getattr(command, name, None) for name in ("amount", "returned_refund_id"))
            await _run(visit, visit.caller_once(*content), payment, command)
        except Problem as problem:
            detail = _SENT_BEFORE if problem.code == "idempotency_key_reused" else problem.detail
            notice = Notice("bad", f"Nothing was done. {detail}")
            return await payment_page(visit, problem.status, notice)
        return redirect(link(f"/payments/{payment.id}", did=verb, once=visit.field("once")))

    return page("POST", f"/payments/{{payment_id}}/{verb}", role)(act)


async def _run(visit: Visit, caller: Caller, payment: Payment, command: Command) -> None:
    is_refund = isinstance(command, RequestRefund | Reissue)
    try:
        await run_command(visit.kernel, caller, payment.id, command, shows_refund=is_refund)
    except Problem as problem:
        if problem.code != "request_in_progress":
            raise
        # After a double click the browser shows the second answer, so it waits for the first.
        while await _is_running(visit, caller):  # noqa: ASYNC110
            await asyncio.sleep(WATCH_SECONDS)


async def _is_running(visit: Visit, caller: Caller) -> bool:
    idempotency_key, now = caller.idempotency_key, visit.kernel.clock()
    assert idempotency_key is not None
    key = await receipts.find_key(
        visit.database, visit.merchant_id, idempotency_key.key, idempotency_key.scope, now
    )
    return key is not None and key.body is None and now < key.deadline_at


def _refund(visit: Visit, payment: Payment) -> Command:
    return RequestRefund(visit.kernel.new_id("ref"), _amount(visit, payment))


def _reissue(visit: Visit, payment: Payment) -> Command:
    return Reissue(visit.kernel.new_id("ref"), visit.field("refund"))


sync = _action("sync", Role.SUPPORT, lambda visit, payment: Sync())
refund = _action("refund", Role.FINANCE, _refund)
reissue = _action("reissue", Role.FINANCE, _reissue)
capture = _action("capture", Role.ADMIN, lambda visit, payment: Capture(_amount(visit, payment)))
cancel = _action("cancel", Role.ADMIN, lambda visit, payment: Cancel())
