"""The provider's webhooks. An event's id is recorded in the same commit as its effect.

A verified event that cannot be applied yet is kept, and tried again at doubling intervals: one
whose object the provider would not let us read, and one about a charge that we do not know yet.
One that announces a settlement report is kept too, for `settlement/announced.py`.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from payonce.clock import shiftable
from payonce.codec import decode, to_text
from payonce.db.paging import read_row
from payonce.db.port import Conflict, Statement, Write, inserting
from payonce.db.schema import webhook_events as inbox
from payonce.kernel.execute import CommandContext, Kernel
from payonce.kernel.merchants import Merchant
from payonce.providers.port import EventUnread, Rereading, WebhookEvent
from payonce_model.core.calls import ChargeSeen, Observation, Outcome
from payonce_model.core.draft import Change, Draft
from payonce_model.core.policy import DEFAULT_ACCOUNT
from payonce_model.core.time import DAY, HOUR, MINUTE, Instant
from payonce_model.payments.decide import apply_webhook

FIRST_PAUSE = MINUTE
# As long as a provider would go on sending it.
UNREAD_LIFETIME = 3 * DAY
# By then look-ups have found any charge of ours, so it is somebody else's.
UNMATCHED_LIFETIME = HOUR

_NEW = inserting(inbox)
_KEPT = ("body", "report", "due_at")
# A Conflict if the event has been dealt with already.
_RECORD = Statement(
    _NEW.on_conflict_do_update(
        index_elements=inbox.primary_key,
        set_={name: _NEW.excluded[name] for name in _KEPT},
        where=inbox.c.due_at.is_not(None),
    ),
    must_change_row=True,
)


class _Duplicate(Exception):
    pass


def _prefix(merchant: Merchant) -> str:
    """Two accounts may each have an event of one id."""
    return "" if merchant.account_name == DEFAULT_ACCOUNT else f"{merchant.account_name}/"


class WebhookContext(CommandContext):
    def __init__(self, kernel: Kernel, merchant: Merchant, event: WebhookEvent) -> None:
        super().__init__(merchant, f"webhook:{event.id}")
        self._kernel, self._merchant, self._event = kernel, merchant, event
        is_known_type = event.seen or event.is_foreign
        self.outcome = Outcome.UNKNOWN_PAYMENT if is_known_type else Outcome.UNHANDLED_TYPE
        self._is_recorded = False
        self._received_at = kernel.clock()
        seen, traits = event.seen, merchant.policy.traits
        # One that names a payment of ours finds it, unless a restore has lost the payment. Its
        # request may be made again, and with no look-up this event is all that will be said of it.
        self._may_be_kept = seen is not None and not (seen.payment_id and traits.can_look_up)
        self._lifetime = traits.key_lifetime if seen and seen.payment_id else UNMATCHED_LIFETIME

    async def before(self, *, is_retry: bool) -> None:
        if (is_retry or self._may_be_kept) and not self._is_recorded:
            stored_id = _prefix(self._merchant) + self._event.id
            row = await read_row(self._kernel.database, inbox, self.merchant_id, stored_id)
            if row is not None and row["due_at"] is None:
                raise _Duplicate
            if row is not None and row["report"]:
                # Unless its payment is known by now.
                self.outcome, self._received_at = Outcome.DUPLICATE, row["received_at"]

    def receipts(self, draft: Draft, result: Any) -> Sequence[Write]:
        if self._is_recorded:
            return ()
        event, seen, kept = self._event, self._event.seen, {}
        if event.report_name:
            self.outcome, kept = Outcome.APPLIED, {"body": event.report_name, "due_at": draft.now}
        elif result is None and isinstance(seen, Observation) and self._may_be_kept:
            bare = replace(seen, next_action=None) if isinstance(seen, ChargeSeen) else seen
            kept = _keeping(self._received_at, draft.now, self._lifetime, report=to_text(bare))
        created_at = event.created_at if result else None
        return [_recording(self._merchant, event.id, draft.now, created_at, kept)]

    def committed(self, change: Change[Any]) -> None:
        self._is_recorded = True
        # A look-up that verifies the event has the last word.
        if self._event.seen:
            self.outcome = change.outcomes.get(self._event.seen, self.outcome)


async def receive_webhook(
    kernel: Kernel, merchant: Merchant, body: bytes, headers: Mapping[str, str]
) -> Outcome:
    try:
        read = await merchant.provider.read_webhook(body, headers, shiftable(kernel.clock).real())
    except EventUnread as unread:
        kept = unread.to_keep.decode()
        await _keep_unread(kernel, merchant, unread.event_id, kept, kernel.clock())
        raise
    events = [read] if isinstance(read, WebhookEvent) else read
    # If one fails, the provider sends them all again, and the rest are duplicates.
    outcomes = [await _apply(kernel, merchant, event) for event in events]
    return outcomes[-1] if outcomes else Outcome.UNHANDLED_TYPE


async def retry_kept(kernel: Kernel, merchant: Merchant, event_id: str) -> None:
    row = await read_row(kernel.database, inbox, merchant.id, event_id)
    if row is None or row["due_at"] is None:
        return
    merchant = merchant.at(row["provider_account"])
    event_id = event_id.removeprefix(_prefix(merchant))
    if row["report"]:
        event = WebhookEvent(event_id, decode(row["report"], Observation))  # type: ignore[type-abstract]
    else:
        assert isinstance(merchant.provider, Rereading)
        try:
            event = await merchant.provider.read_event(row["body"].encode())
        except EventUnread:
            await _keep_unread(kernel, merchant, event_id, row["body"], row["received_at"])
            return
    await _apply(kernel, merchant, event)


async def _apply(kernel: Kernel, merchant: Merchant, event: WebhookEvent) -> Outcome:
    context = WebhookContext(kernel, merchant, event)
    try:
        await kernel.execute(context, lambda draft: event.seen and apply_webhook(draft, event.seen))
    except _Duplicate:
        return Outcome.DUPLICATE
    return context.outcome


async def _keep_unread(
    kernel: Kernel, merchant: Merchant, event_id: str, body: str, received_at: Instant
) -> None:
    now = kernel.clock()
    kept = _keeping(received_at, now, UNREAD_LIFETIME, body=body)
    with suppress(Conflict):
        await kernel.database.write([_recording(merchant, event_id, now, None, kept)])


def _keeping(received_at: Instant, now: Instant, lifetime: int, **what: str) -> dict[str, Any]:
    age = now - received_at
    return {**what, "due_at": now + max(age, FIRST_PAUSE)} if age < lifetime else {}


def _recording(
    merchant: Merchant,
    event_id: str,
    now: Instant,
    created_at: Instant | None,
    kept: dict[str, Any],
) -> Write:
    return _RECORD, dict.fromkeys(_KEPT) | kept | {
        "merchant_id": merchant.id,
        "id": _prefix(merchant) + event_id,
        "provider_account": merchant.account_name,
        "received_at": now,
        "provider_created_at": created_at,
    }
