"""The search box, which finds anything by an id, and much by what a customer knows."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from litestar import Router, get
from litestar.params import FromQuery
from litestar.response import Redirect, Template

from payonce.cases.queries import list_cases
from payonce.console.customer import is_known, show_customer
from payonce.console.records import address_of
from payonce.db import schema
from payonce.db.paging import Page, Window, read_row
from payonce.db.search import any_of, search_page, words_of
from payonce.erasure.actions import EraseCustomer
from payonce.indexing import RECORD, searchable_record
from payonce.kernel.execute import Kernel
from payonce.kernel.merchants import Merchant
from payonce.payments.queries import list_disputes, list_payments, list_refunds, search_payments
from payonce.payments.schemas import PaymentView
from payonce.payments.search import PROVIDER_ID
from payonce.payments.text_search import (
    MAX_COMPLETIONS,
    MAX_TEXT,
    MIN_BEGINNING,
    Reading,
    TextSearch,
    printable,
)
from payonce.settlement.payout_queries import find_payout
from payonce.web.console.formats import money, words
from payonce.web.console.handlers import PAGE_ROWS, Injected, link, see_other
from payonce_model.core.records import Record
from payonce_model.orders.records import Order
from payonce_model.settlement.matching import at_account
from payonce_model.settlement.payouts import payout_id

ROWS_OF_A_KIND = 20

_PAYMENT_IDS = {
    "id": "Payment",
    "provider_charge_id": "Provider's charge",
    "settlement_id": "Provider's settlement line",
}
# The merchant chooses these, so one may be the same as a word or an amount of something else.
_PAYMENT_NAMES = {"reference": "Reference", "idempotency_key": "Idempotency key"}


class Hit(NamedTuple):
    matched: str
    title: str
    detail: str
    # Empty for what has no page.
    address: str
    customer_id: str | None = None


def _payment_hit(matched: str, payment: PaymentView) -> Hit:
    amount = money(payment.amount_captured or payment.amount, payment.currency)
    detail = f"{amount}, {words(payment.state)}, {payment.customer_id}"
    return Hit(matched, payment.id, detail, link(f"/payments/{payment.id}"))


def _customer_hit(id: str) -> Hit:
    return Hit("Customer", id, "All that is known of them", link("/customer", id=id), id)


async def _record_hit(kernel: Kernel, merchant: Merchant, record: Record) -> Hit:
    page, texts = await address_of(kernel, merchant, record.id), searchable_record(record)
    total = money(record.total, record.currency) if isinstance(record, Order) else None
    details = total, words(record.state or ""), texts.reference, texts.description
    detail = ", ".join(filter(None, (*details, record.customer_id)))
    noun = words(record.noun).capitalize()
    return Hit(noun, record.id, detail, page[1] if page else "", record.customer_id)


# By an id.


async def _by_columns(
    kernel: Kernel, merchant: Merchant, text: str, columns: dict[str, str]
) -> list[Hit]:
    hits = []
    for column, matched in columns.items():
        wanted: dict[str, Any] = {column: text}
        found = await list_payments(kernel.database, merchant.id, Window(PAGE_ROWS), **wanted)
        hits += [_payment_hit(matched, each) for each in found.data]
    return hits


async def _payments(kernel: Kernel, merchant: Merchant, text: str) -> list[Hit]:
    tried = [any_of([PROVIDER_ID + text])], Window(PAGE_ROWS)
    found = await search_payments(kernel.database, merchant.id, [tried])
    earlier = [_payment_hit("An earlier attempt's charge", each) for each in found.data]
    return earlier + await _by_columns(kernel, merchant, text, _PAYMENT_IDS)


async def _parts(kernel: Kernel, merchant: Merchant, text: str) -> list[Hit]:
    database, window = kernel.database, Window(PAGE_ROWS)
    return [
        Hit(noun, part.id, words(part.state), link(f"/payments/{part.payment_id}"))
        for wanted in ({"id": text}, {"provider_id": text})
        for noun, list_parts in (("Refund", list_refunds), ("Dispute", list_disputes))
        for part in (await list_parts(database, merchant.id, window, **wanted)).data
    ]


async def _cases(
    kernel: Kernel, merchant: Merchant, text: str, columns: Sequence[str] = ("id", "provider_id")
) -> list[Hit]:
    database, merchant_id, window = kernel.database, merchant.id, Window(PAGE_ROWS)
    return [
        Hit("Case", case.id, case.summary, link(f"/cases/{case.id}"))
        for column in columns
        for case in (await list_cases(database, merchant_id, window, **{column: text})).data
    ]


async def _payouts(kernel: Kernel, merchant: Merchant, text: str) -> list[Hit]:
    ids = (text, *(payout_id(merchant.id, at_account(name, text)) for name in merchant.accounts))
    found = [await find_payout(kernel.database, merchant.id, each) for each in ids]
    return [
        Hit("Payout", each.provider_payout_id, str(each.money), link(f"/payouts/{each.id}"))
        for each in found
        if each
    ]


async def _runs(kernel: Kernel, merchant: Merchant, text: str) -> list[Hit]:
    row = await read_row(kernel.database, schema.reconciliation_runs, merchant.id, text)
    address = link(f"/reconciliation/{text}")
    return [Hit("Reconciliation", text, words(row["state"]), address)] if row else []


async def _records(kernel: Kernel, merchant: Merchant, text: str) -> list[Hit]:
    record = await kernel.find(merchant.id, Record, text)
    found = [record] if record else []
    found += (await _search_records(kernel, merchant, [Reading([{PROVIDER_ID + text}])])).data
    return [await _record_hit(kernel, merchant, each) for each in found]


SOURCES = (_payments, _parts, _cases, _payouts, _runs, _records)


async def _by_id(kernel: Kernel, merchant: Merchant, texts: Iterable[str]) -> list[Hit]:
    return [hit for text in texts for find in SOURCES for hit in await find(kernel, merchant, text)]


async def _by_related_id(kernel: Kernel, merchant: Merchant, text: str) -> list[Hit]:
    """Of what has no page: a stray charge, a settlement line, an event or its delivery."""
    if hits := await _cases(kernel, merchant, text, ["subject"]):
        return hits
    ids = (at_account(name, text) for name in merchant.accounts)
    ours = kernel.database, schema.settlement_lines, merchant.id
    rows = [await read_row(*ours, each) for each in ids]
    if lines := [row for row in rows if row]:
        named = dict.fromkeys(line["charge_id"] or line["batch"] for line in lines)
        return await _by_id(kernel, merchant, filter(None, named))
    delivery = await read_row(kernel.database, schema.deliveries, merchant.id, text)
    event_id = delivery["event_id"] if delivery else text
    events = await kernel.journal(merchant.id).find_events([event_id])
    return await _by_id(kernel, merchant, [event.subject_id for event in events.values()])


# By what a customer knows.


async def _search_records(
    kernel: Kernel, merchant: Merchant, readings: Sequence[Reading]
) -> Page[Record]:
    """A day or a customer is looked up among payments only."""
    searches = [
        ([any_of(RECORD + term for term in terms) for terms in each.terms], Window(ROWS_OF_A_KIND))
        for each in readings
        if not each.day and not each.customers
    ]
    read = kernel.kinds.records.read
    return await search_page(kernel.database, schema.records, merchant.id, searches, read)


class _Matches(NamedTuple):
    customers: list[str]
    payments: Page[PaymentView]
    records: Page[Record]

    def __bool__(self) -> bool:
        return bool(self.customers or self.payments.data or self.records.data)

    def add_nothing_to(self, hit: Hit) -> bool:
        """Whether that hit's page shows them all."""
        found: list[PaymentView | Record] = [*self.payments.data, *self.records.data]
        return all(
            each.id == hit.title or (hit.customer_id and each.customer_id == hit.customer_id)
            for each in found
        ) and not (self.payments.has_more and not hit.customer_id)


async def _matches(finder: TextSearch) -> _Matches:
    kernel, merchant, readings = finder.kernel, finder.merchant, await finder.readings()
    # A tracking number may be typed in groups.
    joined = words_of("".join(pieces := words_of(finder.text)))
    in_one = [Reading([joined])] if len(pieces) > 1 else []
    return _Matches(
        await finder.customers(finder.text),
        await finder.payments(readings, Window(ROWS_OF_A_KIND)),
        await _search_records(kernel, merchant, readings + in_one),
    )


async def _completed_matches(finder: TextSearch) -> _Matches:
    return _Matches(
        [],
        await finder.payments(await finder.completed(), Window(ROWS_OF_A_KIND)),
        await _search_records(finder.kernel, finder.merchant, await finder.completed(RECORD)),
    )


def _distinct(hits: Iterable[Hit]) -> list[Hit]:
    return list({hit.address or hit.title: hit for hit in hits}.values())


@get("/search")
async def search(
    kernel: Injected[Kernel], merchant: Injected[Merchant], q: FromQuery[str] = ""
) -> Template | Redirect:
    typed = printable(q[: MAX_TEXT + 1])
    text = typed.strip()
    # An id is often pasted with a space beside it, and a customer's id may really have one.
    texts = [each for each in dict.fromkeys([typed, text]) if each]
    hits = await _by_id(kernel, merchant, dict.fromkeys([*texts, text.lower()]))
    hits = _distinct(hits or await _by_related_id(kernel, merchant, text))
    names = [each for each in texts if await is_known(kernel, merchant, each)]
    is_by_id = len(hits) == 1
    for each in texts:
        hits += await _by_columns(kernel, merchant, each, _PAYMENT_NAMES)

    finder = TextSearch(kernel, merchant, text)
    found = await _matches(finder)
    names = list(dict.fromkeys(names + found.customers))
    exact = _distinct([*hits, *map(_customer_hit, names)])
    if len(exact) == 1 and exact[0].address and (is_by_id or found.add_nothing_to(exact[0])):
        return see_other(exact[0].address)

    if is_completed := not exact and not found:
        found = await _completed_matches(finder)
    if not exact and len(text) >= MIN_BEGINNING:
        names = await finder.customers(text, is_beginning=True)
    hits = _distinct(hits)
    shown = {hit.title for hit in hits}
    payments = [each for each in found.payments.data if each.id not in shown]
    records = [
        await _record_hit(kernel, merchant, each)
        for each in found.records.data
        if each.id not in shown
    ]
    customers = [_customer_hit(each) for each in names[:MAX_COMPLETIONS]]
    is_cut = found.payments.has_more or found.records.has_more or len(names) > MAX_COMPLETIONS
    context = {
        "searched": q.strip(),
        "hits": hits,
        "customers": customers,
        "payments": Page(payments, found.payments.has_more),
        "records": records,
        "count": len(hits) + len(customers) + len(payments) + len(records),
        "has_more": is_cut,
        "is_completed": is_completed,
    }
    return Template("search.html", context=context)


router = Router("/", route_handlers=[search, show_customer])
ACTIONS = (EraseCustomer,)
