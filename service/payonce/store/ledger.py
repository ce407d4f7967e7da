"""Reading the ledger. No balance is stored: each is a sum of postings."""

from collections import Counter, defaultdict
from datetime import datetime

from msgspec import Struct
from sqlalchemy import func, or_, select

from payonce.database.port import Database, Row
from payonce.store.paging import Window, matching, read_page, view_row
from payonce.store.tables import postings
from payonce.views import Page
from payonce_model.instants import Instant
from payonce_model.ledger import Account, Movement


class PostingView(Struct):
    id: str
    payment_id: str | None
    movement: Movement
    source: Account
    destination: Account
    amount: int
    currency: str
    cause_id: str
    created_at: datetime


class Balance(Struct):
    account: Account
    currency: str
    balance: int


class Equation(Struct):
    """captured - refunded - charged_back = net. The other figures stand apart from it."""

    currency: str
    captured: int
    refunded: int
    charged_back: int
    net: int
    disputed: int
    owed: int
    fees: int
    suspense: int


async def list_postings(
    database: Database,
    merchant_id: str,
    window: Window,
    account: str | None = None,
    **wanted: object,
) -> Page[PostingView]:
    conditions = matching(postings, **wanted)
    if account is not None:
        conditions.append(or_(postings.c.source == account, postings.c.destination == account))
    return await read_page(database, postings, merchant_id, conditions, window, _view)


async def read_balances(
    database: Database, merchant_id: str, as_of: Instant | None = None, **wanted: object
) -> list[Balance]:
    """Of the postings made up to and including `as_of`."""
    route = (postings.c.currency, postings.c.source, postings.c.destination)
    query = select(*route, func.sum(postings.c.amount)).group_by(*route)
    query = query.where(*matching(postings, merchant_id=merchant_id, **wanted))
    if as_of is not None:
        query = query.where(postings.c.created_at <= as_of)
    totals: Counter[tuple[str, str]] = Counter()
    for row in await database.query(query):
        totals[row[0], row[1]] -= int(row[3])
        totals[row[0], row[2]] += int(row[3])
    return [Balance(Account(name), code, total) for (code, name), total in sorted(totals.items())]


def equations(balances: list[Balance]) -> list[Equation]:
    by_currency: defaultdict[str, Counter[Account]] = defaultdict(Counter)
    for balance in balances:
        by_currency[balance.currency][balance.account] = balance.balance
    return [
        Equation(
            currency,
            captured=-held[Account.SALES],
            refunded=held[Account.REFUNDS],
            charged_back=held[Account.CHARGEBACKS],
            net=-held[Account.SALES] - held[Account.REFUNDS] - held[Account.CHARGEBACKS],
            disputed=held[Account.DISPUTED],
            owed=-held[Account.REFUNDS_OWED],
            fees=held[Account.FEES],
            suspense=held[Account.SUSPENSE],
        )
        for currency, held in by_currency.items()
    ]


def _view(row: Row) -> PostingView:
    return view_row(row, PostingView, "pst")
