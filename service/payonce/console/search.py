"""The search box, which finds anything by one of its ids."""

from typing import Any, NamedTuple

from litestar import Router, get
from litestar.params import FromQuery
from litestar.response import Redirect, Template

from payonce.cases.queries import list_cases
from payonce.console.records import address_of, records_of
from payonce.db.paging import Window
from payonce.kernel.execute import Kernel
from payonce.kernel.merchants import Merchant
from payonce.payments.queries import list_disputes, list_payments, list_refunds
from payonce.settlement.payout_queries import find_payout
from payonce.web.console.formats import money, words
from payonce.web.console.handlers import PAGE_ROWS, Injected, link, see_other
from payonce_model.settlement.payouts import payout_id

_PAYMENT_NAMES = {
    "id": "Payment",
    "reference": "Reference",
    "provider_charge_id": "Provider's charge",
    "settlement_id": "Provider's settlement line",
    "idempotency_key": "Idempotency key",
}


class Hit(NamedTuple):
    matched: str
    title: str
    detail: str
    address: str


async def _customers(kernel: Kernel, merchant: Merchant, text: str) -> list[Hit]:
    newest = Window(1)
    found = await list_payments(kernel.database, merchant.id, newest, customer_id=text)
    if not found.data and not await records_of(kernel, merchant, text):
        return []
    return [Hit("Customer", text, "All their payments", link("/customer", id=text))]


async def _payments(kernel: Kernel, merchant: Merchant, text: str) -> list[Hit]:
    hits = []
    for column, matched in _PAYMENT_NAMES.items():
        wanted: dict[str, Any] = {column: text}
        key = wanted.pop("idempotency_key", None)
        found = await list_payments(
            kernel.database, merchant.id, Window(PAGE_ROWS), key, with_secret=False, **wanted
        )
        for each in found.data:
            amount = money(each.amount, each.currency)
            detail = f"{amount}, {words(each.state)}, {each.customer_id}"
            hits.append(Hit(matched, each.id, detail, link(f"/payments/{each.id}")))
    return hits


async def _parts(kernel: Kernel, merchant: Merchant, text: str) -> list[Hit]:
    database, window = kernel.database, Window(PAGE_ROWS)
    return [
        Hit(noun, part.id, words(part.state), link(f"/payments/{part.payment_id}"))
        for wanted in ({"id": text}, {"provider_id": text})
        for noun, list_parts in (("Refund", list_refunds), ("Dispute", list_disputes))
        for part in (await list_parts(database, merchant.id, window, **wanted)).data
    ]


async def _cases(kernel: Kernel, merchant: Merchant, text: str) -> list[Hit]:
    database, merchant_id, window = kernel.database, merchant.id, Window(PAGE_ROWS)
    return [
        Hit("Case", case.id, case.summary, link(f"/cases/{case.id}"))
        for wanted in ({"id": text}, {"provider_id": text})
        for case in (await list_cases(database, merchant_id, window, **wanted)).data
    ]


async def _payouts(kernel: Kernel, merchant: Merchant, text: str) -> list[Hit]:
    ids = (text, payout_id(merchant.id, text))
    found = [await find_payout(kernel.database, merchant.id, each) for each in ids]
    return [
        Hit("Payout", each.provider_payout_id, str(each.money), link(f"/payouts/{each.id}"))
        for each in found
        if each
    ]


async def _records(kernel: Kernel, merchant: Merchant, text: str) -> list[Hit]:
    if (found := await address_of(kernel, merchant, text)) is None:
        return []
    record, address = found
    return [Hit(words(record.noun).capitalize(), record.id, words(record.state or ""), address)]


SOURCES = (_customers, _payments, _parts, _cases, _payouts, _records)


@get()
async def search(
    kernel: Injected[Kernel], merchant: Injected[Merchant], q: FromQuery[str] = ""
) -> Template | Redirect:
    # An id is often pasted with a space beside it, and a customer's id may really have one.
    texts = [text for text in dict.fromkeys([q, q.strip()]) if text and "\0" not in text]
    found = [
        hit for text in texts for find in SOURCES for hit in await find(kernel, merchant, text)
    ]
    hits = list({hit.address: hit for hit in found}.values())
    if len(hits) == 1:
        return see_other(hits[0].address)
    return Template("search.html", context={"searched": q.strip(), "hits": hits})


router = Router("/search", route_handlers=[search])
