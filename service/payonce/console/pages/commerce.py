"""What the pages under Commerce share. A new kind of record joins SECTIONS and SHOWN_AT."""

from collections.abc import Sequence

from msgspec import Struct

from payonce.commerce import reading, requests
from payonce.commerce.kinds import KINDS
from payonce.console.formats import words
from payonce.console.routing import page
from payonce.console.timeline import Moment, who
from payonce.console.visit import Answer, Visit, link, redirect
from payonce.store.paging import Window
from payonce.store.payments import AuditEntryView
from payonce.views import Page
from payonce_model.commerce.records import Record
from payonce_model.effects import AuditType

MAX_ROWS = 500
ROWS_FOR_A_CUSTOMER = 10

SECTIONS = {
    "Orders": "/commerce/orders",
    "Wallets": "/commerce/wallets",
    "Subscriptions": "/commerce/subscriptions",
    "Budgets": "/commerce/budgets",
    "Catalogs": "/commerce/catalogs",
}
# The kinds that have a page each. Any other is shown on its parent's.
SHOWN_AT = {
    "order": "/commerce/orders",
    "wallet": "/commerce/wallets",
    "subscription": "/commerce/subscriptions",
    "budget": "/commerce/budgets",
    "catalog": "/commerce/catalogs",
}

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


@page("GET", "/commerce")
async def show_commerce(visit: Visit) -> Answer:
    return redirect(link(SECTIONS["Orders"]))


async def address_of(visit: Visit, record_id: str | None) -> tuple[Record, str] | None:
    """A record, and the page that shows it."""
    ours = visit.database, visit.merchant_id
    if not record_id or not (record := await reading.load_record(*ours, record_id)):
        return None
    if record.noun in SHOWN_AT:
        return record, link(f"{SHOWN_AT[record.noun]}/{record.id}")
    parent = await address_of(visit, record.parent_id)
    return (record, parent[1]) if parent else None


async def records_of(visit: Visit, customer_id: str) -> dict[str, Page[Struct]]:
    """A customer's latest records of each kind that has a page, by noun."""
    ours, latest = (visit.engine, visit.caller.merchant), Window(ROWS_FOR_A_CUSTOMER)
    return {
        noun: await requests.show_page(*ours, KINDS[noun].record, latest, customer_id=customer_id)
        for noun in SHOWN_AT
    }


async def is_customer(visit: Visit, customer_id: str) -> bool:
    """One who has only an open order, or paid from wallets, has no payment."""
    return any(found.data for found in (await records_of(visit, customer_id)).values())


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
        case _:
            said, detail = (f"{noun.capitalize()}: {detail}", "quiet"), ""
    return Moment(entry.created_at, *said, detail, who(entry.actor))
