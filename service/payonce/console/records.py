"""What draws on every feature's records: a customer's page, and the links from a payment."""

from typing import Any

from litestar import Router, get
from litestar.response import Redirect, Template
from msgspec import Struct

from payonce.billing import pages as billing
from payonce.cases.queries import list_cases
from payonce.db.paging import Page, Window
from payonce.errors import not_found
from payonce.kernel import records
from payonce.kernel.execute import Kernel
from payonce.kernel.merchants import Merchant
from payonce.orders import pages as orders
from payonce.payments.charged import summarize_charges
from payonce.payments.queries import list_payments
from payonce.settlement.payment_lines import lines_of
from payonce.settlement.payout_queries import payouts_of
from payonce.web.console.handlers import MAX_ROWS, Injected, QueryName, link, see_other
from payonce_model.core.records import Record
from payonce_model.payments.records import Payment

ROWS_FOR_A_CUSTOMER = 10

# The kinds that have a page each, under /commerce. Any other is shown on its parent's.
RECORD_KINDS: dict[str, type[Record]] = {
    kind.noun: kind for kind in (*orders.RECORD_KINDS, *billing.RECORD_KINDS)
}


async def address_of(
    kernel: Kernel, merchant: Merchant, record_id: str | None
) -> tuple[Record, str] | None:
    """A record, and the page that shows it."""
    record = await kernel.find(merchant.id, Record, record_id) if record_id else None
    if not record:
        return None
    if record.noun in RECORD_KINDS:
        return record, link(f"/commerce/{record.noun}s/{record.id}")
    parent = await address_of(kernel, merchant, record.parent_id)
    return (record, parent[1]) if parent else None


async def find_related(kernel: Kernel, merchant: Merchant, payment: Payment) -> dict[str, Any]:
    ours, oldest = (kernel.database, merchant.id), Window(MAX_ROWS, oldest_first=True)
    return {
        "owner": await address_of(kernel, merchant, payment.params.owner_id),
        "cases": (await list_cases(*ours, oldest, payment_id=payment.id)).data,
        "payouts": await payouts_of(*ours, payment),
        "settlement_lines": await lines_of(*ours, payment),
    }


async def records_of(kernel: Kernel, merchant: Merchant, customer: str) -> dict[str, Page[Struct]]:
    """A customer's latest records, by noun. Kinds of which they have none are left out."""
    ours, latest = (kernel, merchant), Window(ROWS_FOR_A_CUSTOMER)
    return {
        noun: found
        for noun, kind in RECORD_KINDS.items()
        if (found := await records.show_page(*ours, kind, latest, customer_id=customer)).data
    }


# The id is in the query because it is the merchant's own text, which may be "..", or hold a slash.
@get("/customer")
async def show_customer(
    kernel: Injected[Kernel],
    merchant: Injected[Merchant],
    window: Injected[Window],
    id: QueryName = None,
) -> Template:
    customer = id or ""
    payments = await list_payments(kernel.database, merchant.id, window, customer_id=customer)
    theirs = await records_of(kernel, merchant, customer)
    if not payments.data and not theirs:
        raise not_found("customer")
    charges = await summarize_charges(kernel, merchant, customer)
    context = {"customer_id": customer, "payments": payments, "charges": charges, "records": theirs}
    return Template("customer.html", context=context)


@get("/commerce")
async def show_commerce() -> Redirect:
    return see_other(link("/commerce/orders"))


router = Router("/", route_handlers=[show_customer, show_commerce])
