"""The console's pages for payments."""

from collections.abc import Awaitable, Callable
from datetime import date
from typing import Annotated, Any

from litestar import Router, get
from litestar.params import FromPath, QueryParameter
from litestar.response import Template

from payonce.db import schema
from payonce.db.paging import Page, Window
from payonce.db.search import Filter
from payonce.errors import Problem, invalid_request
from payonce.kernel.execute import Kernel
from payonce.kernel.merchants import Merchant
from payonce.payments import actions, ledger, queries
from payonce.payments.schemas import PaymentView, payment_view
from payonce.payments.text_search import MAX_TEXT, Reading, TextSearch, field_filters, printable
from payonce.payments.timeline import timeline_entries
from payonce.periods import plain_date
from payonce.web.console.diagram import draw
from payonce.web.console.handlers import MAX_ROWS, Injected, QueryName
from payonce.web.console.records import Timeline
from payonce_model.lifecycles import PAYMENT
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.payments import debts
from payonce_model.payments.records import Payment

ACTIONS = actions.ACTIONS

# Gives a payment's `owner`, `cases` and `payouts`, which belong to the features above this one.
FindRelated = Callable[[Kernel, Merchant, Payment], Awaitable[dict[str, Any]]]


@get("/{payment_id:str}")
async def show_payment(
    kernel: Injected[Kernel],
    merchant: Injected[Merchant],
    find_related: Injected[FindRelated],
    payment_id: FromPath[str],
) -> Template:
    payment = await kernel.load(merchant.id, Payment, payment_id)
    ours, oldest = (kernel.database, merchant.id), Window(MAX_ROWS, oldest_first=True)
    newest = await kernel.journal(merchant.id).trail(payment.id, Window(MAX_ROWS))
    trail, keys = newest.data[::-1], await queries.keys_of(*ours, payment.id)
    context = {
        "payment": payment_view(payment),
        "fallbacks": payment.params.fallbacks if payment.is_open else (),
        "releases": [each for each in payment.releases if each.due_at or each.give_up_at],
        "has_accounts": len(merchant.accounts) > 1,
        "refunds": payment.refunds,
        "disputes": payment.disputes,
        "timeline": Timeline(timeline_entries(payment, trail, keys), newest.has_more),
        "keys": [use.key for use in keys if use.scope == "POST /payments"],
        "diagram": draw(PAYMENT, await queries.steps_of(*ours, payment.id)),
        "postings": await ledger.list_postings(*ours, oldest, payment_id=payment.id),
        **await find_related(kernel, merchant, payment),
        **_offers(payment),
    }
    return Template("payment.html", context=context)


def _offers(payment: Payment) -> dict[str, object]:
    """Which actions are worth offering. The model has the last word on each."""
    unsent, is_disputed = debts.unsent(payment), payment.amount_disputed > 0
    return {
        "can_capture": payment.state is PaymentState.AUTHORIZED and not payment.pending_action,
        "can_cancel": PAYMENT.allows("cancel", payment.state) and not payment.stop,
        "can_refund": payment.amount_refundable and not is_disputed and not unsent,
        "reissuable": {} if is_disputed else unsent,
        "debt": payment.debt,
    }


def _day(label: str, text: str | None) -> date | None:
    if text and not plain_date(text):
        raise invalid_request(f"Write the {label} day like 2027-01-31.")
    return plain_date(text or "")


@get()
async def list_payments(
    kernel: Injected[Kernel],
    merchant: Injected[Merchant],
    window: Injected[Window],
    state_: Annotated[PaymentState | None, QueryParameter(name="state")] = None,
    q: Annotated[str, QueryParameter(max_length=MAX_TEXT)] = "",
    amount: QueryName = None,
    card: QueryName = None,
    provider_account: QueryName = None,
    start: Annotated[str | None, QueryParameter(name="from")] = None,
    end: Annotated[str | None, QueryParameter(name="to")] = None,
) -> Template:
    asked = {"q": q.strip(), "amount": amount, "card": card, "from": start, "to": end}
    asked |= {"state": state_, "provider_account": provider_account}
    finder, problem = TextSearch(kernel, merchant, printable(q)), None
    found: Page[PaymentView] = Page([], False)
    is_completed = False
    try:
        filters = list(field_filters(state_, amount, card))
        if provider_account:
            filters.append(Filter(schema.payments, [queries.is_at(provider_account)]))
        first, last = _day("first", start), _day("last", end)
        if first and last and first > last:
            raise invalid_request("The first day is after the last.")
    except Problem as error:
        problem = error.detail
    else:
        window = finder.narrowed(window, first, last)
        readings = await finder.readings() if q.strip() else [Reading([])]
        found = await finder.payments(readings, window, filters)
        if is_completed := not found.data:
            found = await finder.payments(await finder.completed(), window, filters)
    states = [each for each in PAYMENT.states if each not in PAYMENT.entries]
    context = {"payments": found, "asked": asked, "states": states, "problem": problem}
    context["is_completed"] = is_completed
    return Template("payments.html", context=context, status_code=400 if problem else 200)


router = Router("/payments", route_handlers=[list_payments, show_payment])
