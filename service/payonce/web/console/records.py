"""What the pages under Commerce share. A new kind of record joins SHOWN_AT."""

from enum import StrEnum
from typing import Any

from msgspec import Struct

from payonce.db.paging import Page, Window
from payonce.features import KINDS
from payonce.kernel.records import show_page
from payonce.web.console.routing import page
from payonce.web.console.visit import Answer, Visit, link, redirect
from payonce_model.core.records import Record

ROWS_FOR_A_CUSTOMER = 10

# The kinds that have a page each. Any other is shown on its parent's.
SHOWN_AT = {
    noun: f"/commerce/{noun}s" for noun in ("order", "wallet", "subscription", "budget", "catalog")
}
SECTIONS = {f"{noun.capitalize()}s": path for noun, path in SHOWN_AT.items()}


@page("GET", "/commerce")
async def show_commerce(visit: Visit) -> Answer:
    return redirect(link(SECTIONS["Orders"]))


async def address_of(visit: Visit, record_id: str | None) -> tuple[Record, str] | None:
    """A record, and the page that shows it."""
    ours = visit.database, visit.merchant_id
    if not record_id or not (
        record := await visit.kernel.find(visit.merchant_id, Record, record_id)
    ):
        return None
    if record.noun in SHOWN_AT:
        return record, link(f"{SHOWN_AT[record.noun]}/{record.id}")
    parent = await address_of(visit, record.parent_id)
    return (record, parent[1]) if parent else None


async def records_of(visit: Visit, customer_id: str) -> dict[str, Page[Struct]]:
    """A customer's latest records of each kind that has a page, by noun."""
    ours, latest = (visit.kernel, visit.caller.merchant), Window(ROWS_FOR_A_CUSTOMER)
    return {
        noun: await show_page(*ours, KINDS[noun].record, latest, customer_id=customer_id)
        for noun in SHOWN_AT
    }


async def is_customer(visit: Visit, customer_id: str) -> bool:
    """One who has only an open order, or paid from wallets, has no payment."""
    return any(found.data for found in (await records_of(visit, customer_id)).values())


async def filtered_page(visit: Visit, kind: type[Record], states: type[StrEnum]) -> dict[str, Any]:
    """What a list's template needs: `found`, and the filters that found them."""
    state, customer_id = visit.query("state", states), visit.query("customer")
    found = await show_page(
        visit.kernel,
        visit.caller.merchant,
        kind,
        visit.window(),
        state=state,
        customer_id=customer_id,
    )
    return {"found": found, "state": state, "states": states, "customer_id": customer_id}
