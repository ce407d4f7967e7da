"""A merchant's requests about commerce records."""

from functools import partial

from msgspec import Struct

from payonce.codec import encode
from payonce.db.paging import Page, Window
from payonce.errors import Problem, not_found
from payonce.features import KINDS
from payonce.kernel import reading
from payonce.kernel.execute import CommandContext, ConflictRetry, Contended, Kernel
from payonce.kernel.idempotency import Caller, Reply, RequestContext, earlier_reply, refuse
from payonce.kernel.loop import Decision, commit, decide, tick
from payonce.kernel.merchants import Merchant
from payonce.payments.commands import check_terms
from payonce_model.amount_limits import LimitsOf, no_limits
from payonce_model.core.draft import Draft, R
from payonce_model.core.money import Money
from payonce_model.core.pools import Balance
from payonce_model.core.records import Record
from payonce_model.core.refusals import Refusal
from payonce_model.payments.change import Change
from payonce_model.payments.records import Payment


class _RecordContext(RequestContext):
    def last_body(self, payment: Payment) -> None:
        """The record follows the payment in that commit, so its reply is stored afterwards."""


def limits_of(merchant: Merchant) -> LimitsOf:
    return merchant.limits.amount_limits if merchant.limits else no_limits


async def run(
    kernel: Kernel, caller: Caller, decision: Decision[Record | Refusal], status: int
) -> Reply:
    """Answers with the record that the decision returns, or with its refusal.

    A refusal that is raised changes nothing. One that is returned has its Draft committed first.
    """
    merchant = caller.merchant
    async for _ in ConflictRetry():
        if reply := await earlier_reply(kernel, caller, partial(_body_of, kernel, merchant)):
            return reply
        try:
            draft, outcome = await decide(kernel, merchant, partial(_shown, decision))
            if isinstance(outcome, Refusal):
                if await commit(kernel, CommandContext(merchant, caller.actor), draft):
                    raise outcome
                continue
        except Refusal as refusal:
            if reply := await refuse(kernel, caller, refusal):
                return reply
            continue
        (shown_id, view), change = outcome, draft.payment_change
        awaited_id = _awaited_id(change) if change else shown_id
        context = _RecordContext(
            caller, draft.now, status=status, awaited_id=awaited_id, shown_id=shown_id
        )
        if change is None:
            if await commit(kernel, context, draft, *context.key_writes(None, encode(view))):
                return context.reply
            continue
        _check_new(merchant, change.payment)
        if await commit(kernel, context, draft):
            await kernel.follow(context, change)
            if writes := context.key_writes(
                change.payment.id, await _body_of(kernel, merchant, shown_id)
            ):
                await kernel.database.write(writes)
            return context.reply
    raise Contended


def _shown(decision: Decision[Record | Refusal], draft: Draft) -> tuple[str, Struct] | Refusal:
    if isinstance(outcome := decision(draft), Refusal):
        return outcome
    record = draft.read(Record, outcome.id)
    return record.id, KINDS[record.noun].view(record, draft.balance_of(record))


def _awaited_id(change: Change) -> str:
    payment = change.payment
    return payment.refunds[-1].id if payment.refunds else payment.id


def _check_new(merchant: Merchant, payment: Payment) -> None:
    """Only the decision knows what is left for the card. Nothing has been committed yet."""
    try:
        if payment.revision == 1:
            check_terms(merchant, payment.terms)
    except Problem as problem:
        detail = f"The card would pay {Money(payment.amount, payment.currency)}. {problem.detail}"
        raise Problem(problem.status, problem.code, detail) from None


async def _body_of(kernel: Kernel, merchant: Merchant, id: str) -> bytes:
    return encode(await show(kernel, merchant, Record, id))


async def load(kernel: Kernel, merchant: Merchant, kind: type[R], id: str) -> R:
    record = await reading.load_record(kernel.database, merchant.id, id)
    if record is not None:
        record = await _up_to_date(kernel, merchant, record)
    if not isinstance(record, kind):
        raise not_found(kind.noun.replace("_", " "))
    return record


async def show(kernel: Kernel, merchant: Merchant, kind: type[Record], id: str) -> Struct:
    return await _view(kernel, merchant, await load(kernel, merchant, kind, id))


async def show_page(
    kernel: Kernel, merchant: Merchant, kind: type[Record], window: Window, **wanted: object
) -> Page[Struct]:
    page = await reading.list_records(kernel.database, merchant.id, kind, window, **wanted)
    current = [await _up_to_date(kernel, merchant, record) for record in page.data]
    return Page([await _view(kernel, merchant, record) for record in current], page.has_more)


async def _up_to_date(kernel: Kernel, merchant: Merchant, record: Record) -> Record:
    if record.is_due(kernel.clock()) and KINDS[record.noun].ticks_when_read:
        return await tick(kernel, CommandContext(merchant, "recovery"), record.id)
    return record


async def _view(kernel: Kernel, merchant: Merchant, record: Record) -> Struct:
    pool_id = record.pool_id
    balance = await reading.load_balance(kernel.database, merchant.id, pool_id) if pool_id else None
    return KINDS[record.noun].view(record, balance or Balance())
