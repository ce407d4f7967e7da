"""What draws on every feature's records: the page of each, and the links from a payment."""

from typing import Any

from litestar import Router, get
from litestar.response import Redirect

from payonce.billing import pages as billing
from payonce.cases.queries import list_cases
from payonce.collecting import pages as collecting
from payonce.console.customer_money import summarize_charges
from payonce.db.paging import Window
from payonce.kernel.execute import Kernel
from payonce.kernel.merchants import Merchant
from payonce.orders import pages as orders
from payonce.settlement.payment_lines import lines_of
from payonce.settlement.payout_queries import payouts_of
from payonce.web.console.handlers import MAX_ROWS, link, see_other
from payonce_model.core.records import Record
from payonce_model.payments.records import Payment

# The kinds that have a page each, under /commerce. Any other is on its parent's or its customer's.
RECORD_KINDS: dict[str, type[Record]] = {
    kind.noun: kind
    for kind in (*orders.RECORD_KINDS, *billing.RECORD_KINDS, *collecting.RECORD_KINDS)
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
    if parent:
        return record, parent[1]
    return (record, link("/customer", id=record.customer_id)) if record.customer_id else None


async def find_related(kernel: Kernel, merchant: Merchant, payment: Payment) -> dict[str, Any]:
    ours, oldest = (kernel.database, merchant.id), Window(MAX_ROWS, oldest_first=True)
    return {
        "charges": await summarize_charges(kernel, merchant, payment.params.customer_id),
        "owner": await address_of(kernel, merchant, payment.params.owner_id),
        "cases": (await list_cases(*ours, oldest, payment_id=payment.id)).data,
        "payouts": await payouts_of(*ours, payment),
        "settlement_lines": await lines_of(*ours, payment),
    }


@get("/commerce")
async def show_commerce() -> Redirect:
    return see_other(link("/commerce/orders"))


router = Router("/", route_handlers=[show_commerce])
