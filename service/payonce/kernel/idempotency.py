"""Idempotency keys: the same request gets the same answer, and takes effect once."""

from collections.abc import Awaitable, Callable, Sequence
from http import HTTPStatus

from msgspec import Struct
from msgspec.structs import replace

from payonce.codec import encode
from payonce.db.port import Conflict, Write
from payonce.errors import Problem
from payonce.kernel import receipts
from payonce.kernel.execute import CommandContext, ConflictRetry, Contended, Kernel
from payonce.kernel.merchants import Merchant
from payonce.kernel.receipts import KeyRecord
from payonce.payments.schemas import payment_view, refund_view
from payonce_model.core.calls import NextAction
from payonce_model.core.refusals import Refusal
from payonce_model.core.time import DAY, MINUTE, Instant
from payonce_model.payments.change import Change
from payonce_model.payments.records import Payment
from payonce_model.payments.schedule import awaits_answer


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


UNBOUND_KEY_LIFETIME = DAY
# For requests that move no money; a reconciliation is the slowest of them.
OTHER_REQUEST_SPAN = 10 * MINUTE


# Inside a string its quotes would be escaped, so no text of the merchant's can pass for it.
_NEXT_ACTION = b'"next_action":'


class IdempotencyKey(Struct, frozen=True):
    """An Idempotency-Key, the method and path that it was sent to, and a digest of the request."""

    key: str
    scope: str
    fingerprint: str


class Caller(Struct, frozen=True):
    merchant: Merchant
    actor: str
    idempotency_key: IdempotencyKey | None = None
    # Only on a route that needs the admin role, since any key that may call it can replay a reply.
    sees_secret: bool = False


class Reply(Struct, frozen=True):
    status: int
    body: bytes
    replayed: bool = False


def _record(
    idempotency_key: IdempotencyKey, status: int, now: Instant, deadline_at: Instant
) -> KeyRecord:
    return KeyRecord(
        idempotency_key.key,
        idempotency_key.scope,
        idempotency_key.fingerprint,
        None,
        None,
        status,
        None,
        now,
        deadline_at,
        None,
    )


def _show(payment: Payment, object_id: str | None) -> bytes:
    refund = payment.refund(object_id)
    return encode(refund_view(refund) if refund else payment_view(payment))


def _with_secret(body: bytes, payment: Payment) -> bytes:
    """No stored reply holds a client secret. It is put back for as long as the payment has it."""
    action = payment.next_action
    if action is None:
        return body
    return body.replace(
        _NEXT_ACTION + encode(NextAction(action.type)), _NEXT_ACTION + encode(action)
    )


class RequestContext(CommandContext):
    """A request whose key is claimed in its first commit, and whose reply is stored in its last."""

    def __init__(
        self, caller: Caller, now: Instant, *, status: int, awaited_id: str, shown_id: str
    ) -> None:
        """It waits for the provider's answer about `awaited_id`, and replies with `shown_id`."""
        super().__init__(caller.merchant, caller.actor)
        self.reply = Reply(status, b"")
        self._awaited_id = awaited_id
        self._shown_id = shown_id
        self._key = caller.idempotency_key
        self._sees_secret = caller.sees_secret
        self._started_at = now
        self._deadline_at = now + caller.merchant.policy.request_span
        self._is_claimed = False

    def receipts(self, change: Change, now: Instant) -> Sequence[Write]:
        payment = change.payment
        self.is_waiting = now < self._deadline_at and awaits_answer(payment, self._awaited_id)
        is_last = change.call is None and not self.is_waiting
        writes = self.key_writes(payment.id, self.last_body(payment) if is_last else None)
        if self._sees_secret:
            self.reply = Reply(self.reply.status, _with_secret(self.reply.body, payment))
        return writes

    def last_body(self, payment: Payment) -> bytes | None:
        return _show(payment, self._shown_id)

    def key_writes(self, payment_id: str | None, body: bytes | None) -> Sequence[Write]:
        """They bind the key for good, and store the reply if there is one yet."""
        if body is not None:
            self.reply = Reply(self.reply.status, body)
        if self._key is None or (self._is_claimed and body is None):
            return ()
        record = replace(
            _record(self._key, self.reply.status, self._started_at, self._deadline_at),
            payment_id=payment_id,
            object_id=self._shown_id,
            body=None if body is None else body.decode(),
        )
        write = receipts.finish_key if self._is_claimed else receipts.claim_key
        return [write(self.merchant.id, record)]

    def committed(self, change: Change) -> None:
        self._is_claimed = True


async def earlier_reply(
    kernel: Kernel, caller: Caller, show: Callable[[str], Awaitable[bytes]] | None = None
) -> Reply | None:
    """None if the key is free. `show` gives an object that is no part of a payment, by its id."""
    idempotency_key, now = caller.idempotency_key, kernel.clock()
    if idempotency_key is None:
        return None
    record = await receipts.find_key(
        kernel.database, caller.merchant.id, idempotency_key.key, idempotency_key.scope, now
    )
    if record is None:
        return None
    if record.fingerprint != idempotency_key.fingerprint:
        detail = "This Idempotency-Key was used with another body. A new request needs a new key."
        raise Problem(422, "idempotency_key_reused", detail)
    kernel.replays.note(caller.merchant.id, idempotency_key.key, idempotency_key.scope, now)
    if record.body is not None:
        body = record.body.encode()
    elif now < record.deadline_at or record.object_id is None:
        detail = "The first request with this key has not finished. Send it again shortly."
        raise Problem(409, "request_in_progress", detail, payment_id=record.payment_id)
    elif show:
        body = await show(record.object_id)
    else:
        assert record.payment_id
        body = _show(await kernel.load(caller.merchant, record.payment_id), record.object_id)
    if caller.sees_secret and record.payment_id and _NEXT_ACTION + b"{" in body:
        body = _with_secret(body, await kernel.load(caller.merchant, record.payment_id))
    return Reply(record.status, body, replayed=True)


def binding_key(caller: Caller, object_id: str, reply: Reply, now: Instant) -> list[Write]:
    """For a request that makes its object, and knows its reply, in a single commit."""
    if caller.idempotency_key is None:
        return []
    record = _record(caller.idempotency_key, reply.status, now, now)
    record = replace(record, object_id=object_id, body=reply.body.decode())
    return [receipts.claim_key(caller.merchant.id, record)]


async def refuse(
    kernel: Kernel, caller: Caller, refusal: Refusal, **members: object
) -> Reply | None:
    """Store the model's refusal under the key. None if another request has taken the key."""
    problem = Problem(409, refusal.code, refusal.detail, **members)
    reply = Reply(409, problem_body(problem))
    if caller.idempotency_key is None:
        return reply
    now = kernel.clock()
    record = replace(
        _record(caller.idempotency_key, reply.status, now, now),
        body=reply.body.decode(),
        expires_at=now + UNBOUND_KEY_LIFETIME,
    )
    return reply if await _claim(kernel, caller, record) else None


async def run_once(kernel: Kernel, caller: Caller, work: Callable[[], Awaitable[Reply]]) -> Reply:
    """For a POST that moves no money, and that is safe to run again after a crash."""
    if caller.idempotency_key is None:
        return await work()
    async for _ in ConflictRetry():
        if reply := await earlier_reply(kernel, caller):
            return reply
        now = kernel.clock()
        deadline_at = now + OTHER_REQUEST_SPAN
        record = replace(
            _record(caller.idempotency_key, 0, now, deadline_at), expires_at=deadline_at
        )
        if not await _claim(kernel, caller, record):
            continue
        try:
            reply = await work()
        except BaseException:
            await kernel.database.write([receipts.release_key(caller.merchant.id, record)])
            raise
        body, expires_at = reply.body.decode(), now + UNBOUND_KEY_LIFETIME
        record = replace(record, status=reply.status, body=body, expires_at=expires_at)
        await kernel.database.write([receipts.finish_key(caller.merchant.id, record)])
        return reply
    raise Contended


async def _claim(kernel: Kernel, caller: Caller, record: KeyRecord) -> bool:
    try:
        await kernel.database.write([receipts.claim_key(caller.merchant.id, record)])
    except Conflict:
        return False
    return True
