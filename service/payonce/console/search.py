"""One box for every id. To make something findable, add a source to SOURCES."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeAlias

from payonce.cases.queries import list_cases
from payonce.db.paging import Window
from payonce.payments.queries import list_disputes, list_payments, list_refunds
from payonce.payments.schemas import DisputeView, RefundView
from payonce.settlement.payout_queries import find_payout
from payonce.web.console.formats import money, words
from payonce.web.console.records import address_of, is_customer
from payonce.web.console.routing import page
from payonce.web.console.visit import PAGE_ROWS, Answer, Visit, link, redirect
from payonce_model.settlement.payouts import payout_id

_PAYMENT_NAMES = {
    "id": "Payment",
    "reference": "Reference",
    "provider_charge_id": "Provider's charge",
    "settlement_id": "Provider's settlement line",
    "idempotency_key": "Idempotency key",
}


@dataclass(frozen=True, slots=True)
class Hit:
    matched: str
    title: str
    detail: str
    address: str


Source: TypeAlias = Callable[[Visit, str], Awaitable[list[Hit]]]


async def _customers(visit: Visit, text: str) -> list[Hit]:
    newest = Window(1)
    found = await list_payments(visit.database, visit.merchant_id, newest, customer_id=text)
    if not found.data and not await is_customer(visit, text):
        return []
    return [Hit("Customer", text, "All their payments", link("/customer", id=text))]


async def _payments(visit: Visit, text: str) -> list[Hit]:
    hits = []
    for column, matched in _PAYMENT_NAMES.items():
        wanted = {column: text}
        key = wanted.pop("idempotency_key", None)
        found = await list_payments(
            visit.database, visit.merchant_id, Window(PAGE_ROWS), key, with_secret=False, **wanted
        )
        for each in found.data:
            amount = money(each.amount, each.currency)
            detail = f"{amount}, {words(each.state)}, {each.customer_id}"
            hits.append(Hit(matched, each.id, detail, link(f"/payments/{each.id}")))
    return hits


async def _parts(visit: Visit, text: str) -> list[Hit]:
    database, merchant_id, window = visit.database, visit.merchant_id, Window(PAGE_ROWS)
    found: list[tuple[str, RefundView | DisputeView]] = []
    for wanted in ({"id": text}, {"provider_id": text}):
        refunds = await list_refunds(database, merchant_id, window, **wanted)
        disputes = await list_disputes(database, merchant_id, window, **wanted)
        found += [("Refund", each) for each in refunds.data]
        found += [("Dispute", each) for each in disputes.data]
    return [
        Hit(noun, part.id, words(part.state), link(f"/payments/{part.payment_id}"))
        for noun, part in found
    ]


async def _cases(visit: Visit, text: str) -> list[Hit]:
    database, merchant_id, window = visit.database, visit.merchant_id, Window(PAGE_ROWS)
    return [
        Hit("Case", case.id, case.summary, link(f"/cases/{case.id}"))
        for wanted in ({"id": text}, {"provider_id": text})
        for case in (await list_cases(database, merchant_id, window, **wanted)).data
    ]


async def _payouts(visit: Visit, text: str) -> list[Hit]:
    ids = (text, payout_id(visit.merchant_id, text))
    found = [await find_payout(visit.database, visit.merchant_id, each) for each in ids]
    return [
        Hit("Payout", each.provider_payout_id, str(each.money), link(f"/payouts/{each.id}"))
        for each in found
        if each
    ]


async def _records(visit: Visit, text: str) -> list[Hit]:
    if (found := await address_of(visit, text)) is None:
        return []
    record, address = found
    return [Hit(words(record.noun).capitalize(), record.id, words(record.state or ""), address)]


SOURCES: tuple[Source, ...] = (_customers, _payments, _parts, _cases, _payouts, _records)


@page("GET", "/search")
async def search(visit: Visit) -> Answer:
    typed = visit.request.query_params.get("q", "")
    # An id is often pasted with a space beside it, and a customer's id may really have one.
    texts = [text for text in dict.fromkeys([typed, typed.strip()]) if text and "\0" not in text]
    found = [hit for text in texts for source in SOURCES for hit in await source(visit, text)]
    hits = list({hit.address: hit for hit in found}.values())
    if len(hits) == 1:
        return redirect(hits[0].address)
    return visit.render("search", searched=typed.strip(), hits=hits)
