"""The console's pages for payments, and the forms that act on one."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

from litestar import Router, get, post
from litestar.di import Provide
from litestar.params import FromPath, URLEncodedBody
from litestar.response import Redirect, Template

from payonce.db.paging import Window
from payonce.errors import Problem, invalid_request
from payonce.kernel import receipts
from payonce.kernel.api_keys import Role
from payonce.kernel.execute import Kernel
from payonce.kernel.idempotency import Caller
from payonce.kernel.merchants import Merchant
from payonce.payments import ledger, queries
from payonce.payments.commands import run_command
from payonce.payments.listing import list_payments
from payonce.payments.schemas import payment_view
from payonce.payments.timeline import outcome, timeline_entries
from payonce.web.console.diagram import draw
from payonce.web.console.forms import Form, Notice, caller_once, checked
from payonce.web.console.handlers import (
    MAX_ROWS,
    ConsoleRequest,
    Injected,
    QueryName,
    link,
    see_other,
)
from payonce.web.console.records import Timeline
from payonce.web.console.sessions import requires
from payonce_model.core.money import MAX_AMOUNT, Money
from payonce_model.lifecycles import PAYMENT
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.payments import debts
from payonce_model.payments.inputs import Cancel, Capture, Command, Reissue, RequestRefund, Sync
from payonce_model.payments.records import Payment

POLL_SECONDS = 0.1
_SENT_BEFORE = "This form was sent before with another amount. Check the timeline first."

# Gives a payment's `owner`, `cases` and `payouts`, which belong to the features above this one.
FindRelated = Callable[[Kernel, Merchant, Payment], Awaitable[dict[str, Any]]]


class AmountForm(Form):
    amount: str = ""

    def minor_units(self, payment: Payment) -> int:
        try:
            amount = Money.from_major(checked("amount", self.amount), payment.currency).amount
        except ValueError as error:
            raise invalid_request(f"{error}.") from None
        if not 0 < amount <= MAX_AMOUNT:
            raise invalid_request("The amount must be above zero, and within the payment.")
        return amount


class ReissueForm(Form):
    refund: str = ""


@dataclass(frozen=True, slots=True)
class PaymentDetail:
    """A dependency: the page of the payment in the path, which its forms also answer with."""

    request: ConsoleRequest
    kernel: Injected[Kernel]
    merchant: Injected[Merchant]
    find_related: Injected[FindRelated]
    payment_id: FromPath[str]

    async def show(
        self, status: int, notice: Notice | None, did: str | None = None, once: str | None = None
    ) -> Template:
        kernel, merchant = self.kernel, self.merchant
        payment = await kernel.load(merchant.id, Payment, self.payment_id)
        ours = kernel.database, merchant.id
        newest = await kernel.journal(merchant.id).trail(payment.id, Window(MAX_ROWS))
        trail, keys = newest.data[::-1], await queries.keys_of(*ours, payment.id)
        scope = f"POST {link(f'/payments/{payment.id}/{did}')}"
        if did and once and (key := await receipts.find_key(*ours, once, scope, kernel.clock())):
            notice = outcome(did, key, payment, trail)
        oldest = Window(MAX_ROWS, oldest_first=True)
        context = {
            "payment": payment_view(payment),
            "refunds": payment.refunds,
            "disputes": payment.disputes,
            "notice": notice,
            "timeline": Timeline(timeline_entries(payment, trail, keys), newest.has_more),
            "keys": [use.key for use in keys if use.scope == "POST /payments"],
            "diagram": draw(PAYMENT, await queries.steps_of(*ours, payment.id)),
            "postings": await ledger.list_postings(*ours, oldest, payment_id=payment.id),
            **await self.find_related(kernel, merchant, payment),
            **_offers(payment),
        }
        return Template("payment.html", context=context, status_code=status)

    async def act(
        self, form: Form, command_for: Callable[[Payment], Command]
    ) -> Template | Redirect:
        """A refund is given its id here, since that follows from the form's key."""
        payment = await self.kernel.load(self.merchant.id, Payment, self.payment_id)
        try:
            command = command_for(payment)
            content = (getattr(command, name, None) for name in ("amount", "returned_refund_id"))
            caller = caller_once(self.request, form, *content)
            if isinstance(command, RequestRefund | Reissue):
                command = replace(command, refund_id=caller.new_id(self.kernel, "ref"))
            await _run(self.kernel, caller, payment, command)
        except Problem as problem:
            detail = _SENT_BEFORE if problem.code == "idempotency_key_reused" else problem.detail
            return await self.show(problem.status, Notice("bad", f"Nothing was done. {detail}"))
        verb = self.request.scope["path"].rpartition("/")[2]
        return see_other(link(f"/payments/{payment.id}", did=verb, once=form.once.strip()))


Detail = Injected[PaymentDetail]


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


async def _run(kernel: Kernel, caller: Caller, payment: Payment, command: Command) -> None:
    is_refund = isinstance(command, RequestRefund | Reissue)
    try:
        await run_command(kernel, caller, payment.id, command, shows_refund=is_refund)
    except Problem as problem:
        if problem.code != "request_in_progress":
            raise
        # After a double click the browser shows the second answer, so it waits for the first.
        while await _is_running(kernel, caller):  # noqa: ASYNC110
            await asyncio.sleep(POLL_SECONDS)


async def _is_running(kernel: Kernel, caller: Caller) -> bool:
    sent, now = caller.idempotency_key, kernel.clock()
    assert sent is not None
    key = await receipts.find_key(kernel.database, caller.merchant.id, sent.key, sent.scope, now)
    return key is not None and key.body is None and now < key.deadline_at


@get("/{payment_id:str}")
async def show_payment(detail: Detail, did: QueryName = None, once: QueryName = None) -> Template:
    return await detail.show(200, None, did, once)


@post("/{payment_id:str}/sync")
async def sync(detail: Detail, data: URLEncodedBody[Form]) -> Template | Redirect:
    return await detail.act(data, lambda _: Sync())


@post("/{payment_id:str}/refund", guards=[requires(Role.FINANCE)])
async def refund(detail: Detail, data: URLEncodedBody[AmountForm]) -> Template | Redirect:
    return await detail.act(data, lambda paid: RequestRefund("", data.minor_units(paid)))


@post("/{payment_id:str}/reissue", guards=[requires(Role.FINANCE)])
async def reissue(detail: Detail, data: URLEncodedBody[ReissueForm]) -> Template | Redirect:
    return await detail.act(data, lambda _: Reissue("", checked("refund", data.refund)))


@post("/{payment_id:str}/capture", guards=[requires(Role.ADMIN)])
async def capture(detail: Detail, data: URLEncodedBody[AmountForm]) -> Template | Redirect:
    return await detail.act(data, lambda held: Capture(data.minor_units(held)))


@post("/{payment_id:str}/cancel", guards=[requires(Role.ADMIN)])
async def cancel(detail: Detail, data: URLEncodedBody[Form]) -> Template | Redirect:
    return await detail.act(data, lambda _: Cancel())


router = Router(
    "/payments",
    route_handlers=[list_payments, show_payment, sync, refund, reissue, capture, cancel],
    dependencies={"detail": Provide(PaymentDetail, sync_to_thread=False)},
)
