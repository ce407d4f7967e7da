"""The audit trails of commerce records, in plain words."""

from collections.abc import Sequence

from payonce.commerce import reading
from payonce.console.formats import words
from payonce.console.timeline import Moment, who
from payonce.console.visit import MAX_ROWS, Visit
from payonce.store.paging import Window
from payonce.store.payments import AuditEntryView
from payonce_model.commerce.records import Record
from payonce_model.effects import AuditType

_CREATIONS = {
    "approval": "The customer approved the order",
    "fulfilment": "The order is ready to ship",
    "cancellation": "A cancellation was requested",
    "return": "Goods were returned",
}
_ARRIVALS = {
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
        trail = await reading.list_trail(visit.database, visit.merchant_id, record.id, window)
        entries += [(entry, words(record.noun)) for entry in trail.data]
    # By position, since the clocks of two instances may disagree.
    entries.sort(key=lambda each: int(each[0].id.partition("_")[2]))
    return [_moment(*each) for each in entries[-MAX_ROWS:]], len(entries) > MAX_ROWS


def _moment(entry: AuditEntryView, noun: str) -> Moment:
    state, detail = entry.to_state or "", entry.reason
    match entry.type:
        case AuditType.CREATED:
            said = _CREATIONS.get(noun, f"The {noun} was created"), "plain"
        case AuditType.TRANSITION:
            said = _ARRIVALS.get((noun, state), (f"The {noun} is {words(state)}", "plain"))
        case AuditType.CASE_OPENED:
            said = "A case was opened", "bad"
        case AuditType.CASE_RESOLVED:
            said = "A case was resolved", "good"
        case _:
            said, detail = (f"{noun.capitalize()}: {detail}", "quiet"), ""
    return Moment(entry.created_at, *said, detail, who(entry.actor))
