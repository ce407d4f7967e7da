"""Audit trails, in plain words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from payonce.db.paging import Window
from payonce.kernel.journal import AuditEntryView
from payonce.payments.queries import UsedKey
from payonce.web.console.formats import times, words
from payonce.web.console.visit import MAX_ROWS, Visit
from payonce_model.core.records import AuditType, Record

_ACTORS = {
    "webhook": "Webhook {}",
    "console": "Console, {}",
    "recovery": "payonce, by itself",
    "reconciliation": "Reconciliation {}",
}
_HEADLINES = {
    AuditType.TRANSITION_IGNORED: ("Old news from the provider was ignored", "quiet"),
    AuditType.ATTEMPT_NOT_PROCESSED: ("The provider did not process it; no money moved", "warn"),
    AuditType.ATTEMPT_UNKNOWN: ("The provider did not answer; it may have gone through", "warn"),
    AuditType.OPERATION_ABANDONED: ("payonce stopped trying", "bad"),
    AuditType.LOOK_UP_FAILED: ("The provider did not answer a look-up", "warn"),
    AuditType.FENCE_STARTED: ("payonce began to cancel it at the provider", "plain"),
    AuditType.DOUBT_RAISED: ("The provider's word needed checking", "warn"),
    AuditType.DOUBT_CLEARED: ("It was checked against the provider's own list", "plain"),
    AuditType.CASE_OPENED: ("A case was opened", "bad"),
    AuditType.CASE_RESOLVED: ("A case was resolved", "good"),
}
_ARRIVALS = {
    ("payment", "processing"): ("The payment is being processed", "plain"),
    ("payment", "requires_action"): ("The customer was asked to pass 3-D Secure", "warn"),
    ("payment", "authorized"): ("The money was put on hold", "good"),
    ("payment", "succeeded"): ("The customer was charged", "good"),
    ("payment", "partially_refunded"): ("The payment is partly refunded", "plain"),
    ("payment", "refunded"): ("The payment is fully refunded", "plain"),
    ("payment", "failed"): ("The payment failed", "bad"),
    ("payment", "canceled"): ("The payment was canceled", "plain"),
    ("refund", "succeeded"): ("The refund was paid", "good"),
    ("refund", "failed"): ("The refund failed", "bad"),
    ("refund", "returned"): ("The customer's bank sent the refund back", "bad"),
    ("dispute", "open"): ("The provider is holding the disputed money", "warn"),
    ("dispute", "won"): ("The dispute was won", "good"),
    ("dispute", "lost"): ("The dispute was lost", "bad"),
    ("dispute", "overturned"): ("The lost dispute was overturned", "good"),
}
_CREATIONS = {
    "payment": ("The payment was requested", "plain"),
    "refund": ("A refund was started", "plain"),
    "dispute": ("The customer's bank questioned the payment", "warn"),
}


@dataclass(frozen=True, slots=True)
class Moment:
    at: datetime
    headline: str
    tone: str
    detail: str
    actor: str


def timeline(
    trail: Sequence[AuditEntryView], keys: Sequence[UsedKey], nouns: dict[str, str]
) -> list[Moment]:
    """`nouns` says whether an id is the payment's, a refund's or a dispute's."""
    moments = [
        Moment(entry.created_at, *_headline(entry, trail, nouns), entry.reason, who(entry.actor))
        for entry in trail
    ]
    for replay in _replays(keys):
        # The trail keeps its own order, which the clocks of two instances may not.
        moments.insert(sum(moment.at <= replay.at for moment in moments), replay)
    return moments


def who(actor: str) -> str:
    kind, _, name = actor.partition(":")
    if kind in _ACTORS:
        return _ACTORS[kind].format(name).strip()
    return f"API, {actor}" if actor.startswith("key_") else actor


def _headline(
    entry: AuditEntryView, trail: Sequence[AuditEntryView], nouns: dict[str, str]
) -> tuple[str, str]:
    noun, state = nouns.get(entry.object_id, "payment"), entry.to_state or ""
    match entry.type:
        case AuditType.CREATED:
            return _CREATIONS[noun]
        case AuditType.TRANSITION:
            return _ARRIVALS.get((noun, state), (f"The {noun} is {words(state)}", "plain"))
        case AuditType.REQUESTED:
            return f"A {entry.reason.split()[0].rstrip(',')} was requested", "plain"
        case AuditType.ATTEMPT_STARTED:
            operation, attempt, *_ = entry.reason.split(", ")
            again = "" if attempt == "attempt 1" else f" again, under the same key ({attempt})"
            return f"The provider was asked to {operation}{again}", "plain"
        case AuditType.WEBHOOK_RECEIVED:
            return _webhook({other.type for other in trail if other.actor == entry.actor})
    return _HEADLINES.get(entry.type, (words(entry.type).capitalize(), "plain"))


def _webhook(effects: set[AuditType]) -> tuple[str, str]:
    if AuditType.CASE_OPENED in effects:
        return "A webhook arrived that needs a person", "warn"
    if effects & {AuditType.TRANSITION, AuditType.CREATED}:
        return "A webhook arrived, and was applied", "plain"
    if AuditType.TRANSITION_IGNORED in effects:
        return "A webhook arrived out of order", "quiet"
    return "A webhook arrived, and changed no state", "quiet"


def _replays(keys: Sequence[UsedKey]) -> Iterator[Moment]:
    for use in keys:
        if use.last_replayed_at:
            headline = f"The request was repeated {times(use.replays)}, and not acted on again"
            detail = f"{use.scope}, idempotency key {use.key}"
            yield Moment(use.last_replayed_at, headline, "good", detail, "Replay")


_RECORD_CREATIONS = {
    "approval": "The customer approved the order",
    "fulfilment": "The order is ready to ship",
    "cancellation": "A cancellation was requested",
    "return": "Goods were returned",
}
_RECORD_ARRIVALS = {
    ("order", "paid"): ("The order was paid", "good"),
    ("approval", "used"): ("The approval was used", "quiet"),
    ("fulfilment", "shipped"): ("The order was shipped", "plain"),
    ("fulfilment", "delivered"): ("The order was delivered", "good"),
    ("fulfilment", "canceled"): ("Nothing will be shipped", "plain"),
    ("cancellation", "accepted"): ("The cancellation was accepted", "warn"),
    ("cancellation", "completed"): ("The cancellation is finished", "good"),
    ("return", "completed"): ("The return was repaid", "good"),
    ("wallet", "expired"): ("The wallet expired", "warn"),
}


async def timeline_of(visit: Visit, family: Sequence[Record]) -> tuple[list[Moment], bool]:
    """The trails of these records as one, and whether its beginning is cut off."""
    entries: list[tuple[AuditEntryView, str]] = []
    for record in family:
        window = Window(MAX_ROWS + 1)
        trail = await visit.kernel.journal(visit.merchant_id).trail(record.id, window)
        entries += [(entry, words(record.noun)) for entry in trail.data]
    # By position, since the clocks of two instances may disagree.
    entries.sort(key=lambda each: int(each[0].id.partition("_")[2]))
    return [_moment(*each) for each in entries[-MAX_ROWS:]], len(entries) > MAX_ROWS


def _moment(entry: AuditEntryView, noun: str) -> Moment:
    state, detail = entry.to_state or "", entry.reason
    match entry.type:
        case AuditType.CREATED:
            said = _RECORD_CREATIONS.get(noun, f"The {noun} was created"), "plain"
        case AuditType.TRANSITION:
            said = _RECORD_ARRIVALS.get((noun, state), (f"The {noun} is {words(state)}", "plain"))
        case AuditType.CASE_OPENED:
            said = "A case was opened", "bad"
        case AuditType.CASE_RESOLVED:
            said = "A case was resolved", "good"
        case _:
            said, detail = (f"{noun.capitalize()}: {detail}", "quiet"), ""
    return Moment(entry.created_at, *said, detail, who(entry.actor))
