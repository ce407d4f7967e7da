"""Sync, capture, cancel and refund: the API's commands, under the API's roles."""

import asyncio
from collections.abc import Callable

from payonce.console.outcomes import Notice
from payonce.console.pages.payments import payment_page
from payonce.console.routing import Page, page
from payonce.console.visit import Answer, Visit, link, redirect
from payonce.engine.idempotency import Caller
from payonce.engine.requests import run_command
from payonce.errors import Problem, invalid_request
from payonce.store import receipts
from payonce.store.accounts import Role
from payonce_model.money import MAX_AMOUNT, Money
from payonce_model.payments.inputs import Cancel, Capture, Command, Reissue, RequestRefund, Sync
from payonce_model.payments.records import Payment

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
        payment = await visit.engine.load(visit.caller.merchant, visit.path("payment_id"))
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
        await run_command(visit.engine, caller, payment.id, command, shows_refund=is_refund)
    except Problem as problem:
        if problem.code != "request_in_progress":
            raise
        # After a double click the browser shows the second answer, so it waits for the first.
        while await _is_running(visit, caller):  # noqa: ASYNC110
            await asyncio.sleep(WATCH_SECONDS)


async def _is_running(visit: Visit, caller: Caller) -> bool:
    ticket, now = caller.ticket, visit.engine.clock()
    assert ticket is not None
    key = await receipts.find_key(visit.database, visit.merchant_id, ticket.key, ticket.scope, now)
    return key is not None and key.body is None and now < key.deadline_at


def _refund(visit: Visit, payment: Payment) -> Command:
    return RequestRefund(visit.engine.new_id("ref"), _amount(visit, payment))


def _reissue(visit: Visit, payment: Payment) -> Command:
    return Reissue(visit.engine.new_id("ref"), visit.field("refund"))


sync = _action("sync", Role.SUPPORT, lambda visit, payment: Sync())
refund = _action("refund", Role.FINANCE, _refund)
reissue = _action("reissue", Role.FINANCE, _reissue)
capture = _action("capture", Role.ADMIN, lambda visit, payment: Capture(_amount(visit, payment)))
cancel = _action("cancel", Role.ADMIN, lambda visit, payment: Cancel())
