"""Idempotency keys: the same request gets the same answer, and takes effect once.

A request claims its key in its first commit, and stores its reply in its last. Of two requests with
one key only one can claim it. The other's commit conflicts, and before it tries again it finds the
key taken, and replays the reply or says that the first is still running.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from payonce.codec import encode, to_text
from payonce.db.port import Conflict, Write
from payonce.errors import Problem, invalid_request
from payonce.kernel import receipts, records
from payonce.kernel.execute import CommandContext, ConflictRetry, Decision, Kernel
from payonce.kernel.journal import snapshot
from payonce.kernel.merchants import Merchant
from payonce.kernel.receipts import KeyRecord
from payonce_model.core.calls import NextAction, OperationKind
from payonce_model.core.draft import Change, Draft
from payonce_model.core.money import Money
from payonce_model.core.provenance import Cause
from payonce_model.core.records import Record
from payonce_model.core.refusals import PassingRefusal, Refusal, RefusalCode
from payonce_model.core.time import DAY, MINUTE, Instant
from payonce_model.payments.records import Payment, PaymentParams, Refund
from payonce_model.payments.schedule import awaits_answer, due_at

UNBOUND_KEY_LIFETIME = DAY
# A payment's id is stored some thirty times. With 80 bits, the chance that any two of a billion
# are the same is under one in a million.
ID_DIGITS = 20
# For requests that move no money; a reconciliation is the slowest of them.
OTHER_REQUEST_SPAN = 10 * MINUTE


# Inside a string its quotes would be escaped, so no text of the merchant's can pass for it.
_NEXT_ACTION = b'"next_action":'


class IdempotencyKey(Struct, frozen=True):
    """An Idempotency-Key, the method and path that it was sent to, and a digest of the request."""

    key: str
    scope: str
    fingerprint: str
    # For a route that answers with the object in its path, and not with one that it makes.
    subject_id: str | None = None


class Caller(Struct, frozen=True):
    merchant: Merchant
    actor: str
    idempotency_key: IdempotencyKey | None = None
    # Only on a route that needs the admin role, since any key that may call it can replay a reply.
    sees_secret: bool = False

    @property
    def cause(self) -> Cause | None:
        if (key := self.idempotency_key) is None:
            return None
        digest = self.merchant.policy.install.digest
        return Cause(digest(self.merchant.id, key.scope, key.key), digest(key.fingerprint))

    def new_id(self, kernel: Kernel, prefix: str) -> str:
        """The same request makes the same id, and so the same provider key, after a restore too."""
        if (key := self.idempotency_key) is None:
            return kernel.new_id(prefix)
        digest = self.merchant.policy.install.digest
        return f"{prefix}_{digest(self.merchant.id, key.scope, key.key, prefix)[:ID_DIGITS]}"


class Reply(Struct, frozen=True):
    status: int
    body: bytes
    replayed: bool = False
    # Its key and its object were lost in a restore, and rebuilt from the provider.
    is_rebuilt: bool = False


def problem_body(problem: Problem) -> bytes:
    return encode(
        {
            "type": "about:blank",
            "title": HTTPStatus(problem.status).phrase,
            "status": problem.status,
            "code": problem.code,
            "detail": problem.detail,
            **problem.members,
        }
    )


class _Answered(Exception):
    def __init__(self, reply: Reply) -> None:
        self.reply = reply


class RequestContext(CommandContext):
    """A request that is answered with what its decision returns, as that stands at the end."""

    is_asked = True

    def __init__(self, kernel: Kernel, caller: Caller, status: int) -> None:
        super().__init__(caller.merchant, caller.actor)
        self.cause = caller.cause
        self._kernel, self._caller = kernel, caller
        self.reply = Reply(status, b"")
        self._is_claimed = False

    async def before(self, *, is_retry: bool) -> None:
        if not self._is_claimed and (reply := await earlier_reply(self._kernel, self._caller)):
            raise _Answered(reply)

    def receipts(self, draft: Draft, result: Any) -> Sequence[Write]:
        """The first commit claims the key, and the last stores the reply."""
        if isinstance(result, Refusal):
            return ()
        payment = draft.get(Payment, draft.payment_id) if draft.payment_id else None
        if not self._is_claimed:
            self._begin(draft, result, payment)
        is_in_time = draft.now < self._key.deadline_at
        self.awaited = None
        if payment and is_in_time and awaits_answer(payment, self._awaited_id):
            self.awaited = payment.id, due_at(payment) or 0
        key = self._key
        if draft.call is None and self.awaited is None:
            key = self._with_reply(draft, payment)
        if self._caller.idempotency_key is None or (self._is_claimed and key.body is None):
            return ()
        write = receipts.finish_key if self._is_claimed else receipts.claim_key
        return [write(self.merchant_id, key)]

    def committed(self, change: Change[Any]) -> None:
        self._is_claimed = not isinstance(change.result, Refusal)

    def _begin(self, draft: Draft, shown: Any, payment: Payment | None) -> None:
        merchant, now = self._caller.merchant, draft.now
        self._shown, span = shown, 0
        if payment:
            before = draft.loaded.get((Payment, payment.id))
            merchant = merchant.at(payment.account.name)
            if before is None and shown.id != payment.id:
                _check_card_part(merchant, payment.params)
            elif before is None and payment.params.saved_method_id:
                check_params(merchant, payment.params)
            ways = payment.params.fallbacks
            span = sum(merchant.at(way.provider_account).policy.request_span for way in ways)
            has_new_refund = before and len(payment.refunds) > len(before.refunds)
            self._awaited_id = payment.refunds[-1].id if has_new_refund else payment.id
        key = self._caller.idempotency_key or IdempotencyKey("", "", "")
        self._key = replace(
            _record(key, self.reply.status, now, now + merchant.policy.request_span + span),
            payment_id=payment.id if payment else None,
            object_id=shown.id,
        )

    def _with_reply(self, draft: Draft, payment: Payment | None) -> KeyRecord:
        kind = self._kernel.kinds[self._shown.noun]
        if isinstance(self._shown, Record):
            record = draft.get(kind.family, self._shown.id)
            view = kind.view_of(record, draft.balance_of(record))  # type: ignore[arg-type]
        else:
            assert payment
            view = kind.view_of(payment.refund(self._shown.id) or payment)
        body = encode(view)
        if payment and self._caller.sees_secret:
            body = _with_secret(body, payment)
        self.reply = Reply(self.reply.status, body)
        stored: object
        if payment and kind.record is Payment and any(e.object is payment for e in draft.events):
            stored = payment.version  # the journal is about to hold this very snapshot
        else:
            stored = snapshot(kind, view)
        return replace(self._key, body=to_text(stored), rendering=kind.noun)


async def answer(
    kernel: Kernel,
    caller: Caller,
    decision: Decision[Record | Payment | Refund | Refusal],
    status: int = 200,
) -> Reply:
    """Replies with the object that the decision returns, or with its refusal.

    A refusal that is raised changes nothing. One that is returned has its Draft committed first.
    """
    context = RequestContext(kernel, caller, status)
    try:
        if not isinstance(refusal := await kernel.execute(context, decision), Refusal):
            return context.reply
    except _Answered as earlier:
        return earlier.reply
    except Refusal as raised:
        refusal = raised
    reply = Reply(409, problem_body(Problem(409, refusal.code, refusal.detail, **refusal.about)))
    if caller.idempotency_key and not isinstance(refusal, PassingRefusal):
        now = kernel.clock()
        record = _unbound(_record(caller.idempotency_key, 409, now, now), reply)
        with suppress(Conflict):
            await kernel.database.write([receipts.claim_key(caller.merchant.id, record)])
            return reply
    # A twin of this request may have taken the key since, and be the cause of the refusal.
    return await earlier_reply(kernel, caller) or reply


def check_params(merchant: Merchant, params: PaymentParams) -> None:
    if merchant.limits:
        merchant.limits.check_amount(OperationKind.CHARGE, Money(params.amount, params.currency))
        merchant.limits.check_payment_method(params.payment_method)
    redirects = merchant.redirects
    if redirects and not params.return_url and redirects.needs_return_url(params.payment_method):
        raise invalid_request("This payment method needs a `return_url`.")


def _check_card_part(merchant: Merchant, params: PaymentParams) -> None:
    """Only the decision knows what is left for the card. Nothing has been committed yet."""
    try:
        check_params(merchant, params)
    except Problem as problem:
        detail = f"The card would pay {Money(params.amount, params.currency)}. {problem.detail}"
        raise Problem(problem.status, problem.code, detail) from None


def _record(key: IdempotencyKey, status: int, now: Instant, deadline_at: Instant) -> KeyRecord:
    named = key.key, key.scope, key.fingerprint
    return KeyRecord(*named, None, None, status, None, None, now, deadline_at, None)


def _with_secret(body: bytes, payment: Payment) -> bytes:
    """No stored reply holds a client secret. It is put back for as long as the payment has it."""
    action = payment.next_action
    if action is None:
        return body
    return body.replace(
        _NEXT_ACTION + encode(NextAction(action.type)), _NEXT_ACTION + encode(action)
    )


async def earlier_reply(
    kernel: Kernel, caller: Caller, show: Callable[[str], Awaitable[bytes]] | None = None
) -> Reply | None:
    """None if the key is free. `show` gives an object that is no record, by its id."""
    key, merchant_id, now = caller.idempotency_key, caller.merchant.id, kernel.clock()
    if key is None or (cause := caller.cause) is None:
        return None
    named = merchant_id, key.key, key.scope
    if (record := await receipts.find_key(kernel.database, *named, now, cause.key)) is None:
        return None
    is_digest = record.scope == receipts.REBUILT
    # An erased key is a digest too, but it keeps its reply.
    is_rebuilt = is_digest and not record.status_code
    if record.fingerprint != (cause.request if is_digest else key.fingerprint):
        detail = "This Idempotency-Key was used with another body. A new request needs a new key."
        raise Problem(422, "idempotency_key_reused", detail)
    kernel.replays.note(merchant_id, record.key, record.scope, now)
    if is_rebuilt:
        record = _answering(record, key)
    if record.body and record.rendering and record.object_id:
        journal = kernel.journal(merchant_id)
        body = await journal.render(record.rendering, record.body, record.object_id)
    elif record.body is not None:
        body = record.body.encode()
    elif now < record.deadline_at or record.object_id is None:
        detail = "The first request with this key has not finished. Send it again shortly."
        raise Problem(409, "request_in_progress", detail, payment_id=record.payment_id)
    elif show:
        body = await show(record.object_id)
    else:
        body = encode(await _as_it_is_now(kernel, caller, record.payment_id, record.object_id))
    if caller.sees_secret and record.payment_id and _NEXT_ACTION + b"{" in body:
        body = _with_secret(body, await kernel.load(merchant_id, Payment, record.payment_id))
    return Reply(record.status_code, body, replayed=True, is_rebuilt=is_rebuilt)


def _answering(rebuilt: KeyRecord, key: IdempotencyKey) -> KeyRecord:
    """The provider kept no reply, so the route says what to show."""
    if rebuilt.object_id is None:
        detail = (
            f"This request made {rebuilt.payment_id} before the database was restored, and what "
            "that was for is lost. Nothing more was charged. Read that payment and its case."
        )
        raise Problem(409, RefusalCode.LOST_IN_RESTORE, detail, payment_id=rebuilt.payment_id)
    status = 200 if key.subject_id else 201
    return replace(rebuilt, status_code=status, object_id=key.subject_id or rebuilt.object_id)


async def _as_it_is_now(
    kernel: Kernel, caller: Caller, payment_id: str | None, object_id: str
) -> Struct:
    """For a request that was cut short, or whose reply has been cleared away."""
    if payment_id:
        payment = await kernel.load(caller.merchant.id, Payment, payment_id)
        if shown := payment if object_id == payment_id else payment.refund(object_id):
            return kernel.kinds[shown.noun].view_of(shown)
    return await records.show(kernel, caller.merchant, Record, object_id)


def binding_key(caller: Caller, object_id: str, reply: Reply, now: Instant) -> list[Write]:
    """For a request that makes its object, and knows its reply, in a single commit."""
    if caller.idempotency_key is None:
        return []
    record = _record(caller.idempotency_key, reply.status, now, now)
    record = replace(record, object_id=object_id, body=reply.body.decode())
    return [receipts.claim_key(caller.merchant.id, record)]


async def run_once(kernel: Kernel, caller: Caller, work: Callable[[], Awaitable[Reply]]) -> Reply:
    """For a POST that moves no money, and that is safe to run again after a crash."""
    if caller.idempotency_key is None:
        return await work()
    database, merchant_id, retry = kernel.database, caller.merchant.id, ConflictRetry()
    while True:
        await retry.wait()
        if reply := await earlier_reply(kernel, caller):
            return reply
        now = kernel.clock()
        deadline_at = now + OTHER_REQUEST_SPAN
        record = _record(caller.idempotency_key, 0, now, deadline_at)
        with suppress(Conflict):
            claim = receipts.claim_key(merchant_id, replace(record, expires_at=deadline_at))
            await database.write([claim])
            break
    try:
        reply = await work()
    except BaseException:
        await database.write([receipts.release_key(merchant_id, record)])
        raise
    await database.write([receipts.finish_key(merchant_id, _unbound(record, reply))])
    return reply


def _unbound(record: KeyRecord, reply: Reply) -> KeyRecord:
    """It made nothing, so it expires."""
    expires_at = record.created_at + UNBOUND_KEY_LIFETIME
    return replace(
        record, status_code=reply.status, body=reply.body.decode(), expires_at=expires_at
    )
