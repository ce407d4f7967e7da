"""The console's pages for payments."""

from collections.abc import Awaitable, Callable
from typing import Any

from litestar import Router, get
from litestar.params import FromPath
from litestar.response import Template

from payonce.db.paging import Window
from payonce.kernel.execute import Kernel
from payonce.kernel.merchants import Merchant
from payonce.payments import actions, ledger, queries
from payonce.payments.listing import list_payments
from payonce.payments.schemas import payment_view
from payonce.payments.timeline import timeline_entries
from payonce.web.console.diagram import draw
from payonce.web.console.handlers import MAX_ROWS, Injected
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


router = Router("/payments", route_handlers=[list_payments, show_payment])
