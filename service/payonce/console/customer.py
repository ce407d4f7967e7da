"""One page for all that is known of a customer."""

from litestar import get
from litestar.response import Template
from msgspec import Struct

from payonce.cases.queries import find_case
from payonce.console import customer_money
from payonce.console.records import RECORD_KINDS
from payonce.db.paging import Page, Window
from payonce.errors import not_found
from payonce.kernel import records
from payonce.kernel.execute import Kernel
from payonce.kernel.merchants import Merchant
from payonce.payments import queries
from payonce.payments.charged import customer_ids, total_of
from payonce.payments.schemas import PaymentView
from payonce.web.console.handlers import MAX_ROWS, Injected, QueryName
from payonce_model.billing.records import Renewal
from payonce_model.collecting.records import PaymentLink
from payonce_model.core.records import Record
from payonce_model.orders.wallets import Wallet
from payonce_model.payments.methods import SavedMethod
from payonce_model.payments.records import DIGEST_OF, TOMBSTONE

ROWS_OF_A_KIND = 10
# These have their tables in the page's own template.
_OWN_KINDS: dict[str, type[Record]] = {
    kind.noun: kind for kind in (Renewal, SavedMethod, PaymentLink)
}


async def _payments_of(
    kernel: Kernel, merchant: Merchant, customer: str, window: Window
) -> Page[PaymentView]:
    theirs = [queries.of_customers(customer_ids(merchant, customer))]
    return await queries.search_payments(kernel.database, merchant.id, [(theirs, window)])


async def is_known(kernel: Kernel, merchant: Merchant, customer: str) -> bool:
    ids = customer_ids(merchant, customer)
    return await queries.has_customer(kernel.database, merchant.id, ids)


async def _records_of(kernel: Kernel, merchant: Merchant, customer: str) -> dict[str, Page[Struct]]:
    """Their latest, by noun. Kinds of which they have none are left out."""
    found = {}
    for noun, kind in (RECORD_KINDS | _OWN_KINDS).items():
        window = Window(MAX_ROWS if kind is SavedMethod else ROWS_OF_A_KIND)
        page = await records.show_page(kernel, merchant, kind, window, customer_id=customer)
        if page.data:
            found[noun] = page
    return found


# The id is in the query because it is the merchant's own text, which may be "..", or hold a slash.
@get("/customer")
async def show_customer(
    kernel: Injected[Kernel],
    merchant: Injected[Merchant],
    window: Injected[Window],
    id: QueryName = None,
) -> Template:
    customer, ours = id or "", (kernel.database, merchant.id)
    theirs = kernel, merchant, customer
    if not await is_known(*theirs):
        raise not_found("customer")
    wallets = await records.show_page(
        kernel, merchant, Wallet, Window(customer_money.MAX_WALLETS), customer_id=customer
    )
    case_ids = [
        case_id
        for each in customer_ids(merchant, customer)
        for case_id in await queries.open_cases(*ours, each)
    ]
    context = {
        "customer_id": customer,
        "is_digest": customer.startswith(DIGEST_OF),
        "is_erased": customer.startswith(TOMBSTONE),
        "payments": await _payments_of(*theirs, window),
        "charges": await customer_money.summarize_charges(*theirs),
        "owed_to": await customer_money.owed_to(*theirs),
        "owed_by": await customer_money.owed_by(*theirs),
        "credit": await customer_money.credit_of(*theirs),
        "in_wallets": total_of(wallets.data, "available"),
        "cases": [await find_case(*ours, each) for each in case_ids[:ROWS_OF_A_KIND]],
        "case_count": len(case_ids),
        "records": await _records_of(*theirs),
        "own_nouns": list(_OWN_KINDS),
        "total_of": total_of,
    }
    return Template("customer.html", context=context)
