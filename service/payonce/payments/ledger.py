"""Reading the payments' ledger. A balance is a sum of postings, most of them summed before."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from datetime import date, datetime
from typing import Any, TypeAlias

from msgspec import Struct
from sqlalchemy import CompoundSelect, FromClause, Select, func, literal, or_, select

from payonce.db.blocks import labels_for
from payonce.db.paging import Page, Window, matching, read_page, view_row
from payonce.db.port import TEXT, Database, Row, among
from payonce.db.schema import postings
from payonce.payments import daily_sums
from payonce.payments.daily_sums import IS_POOLED
from payonce_model.core.ledger import Account, Movement
from payonce_model.core.time import Instant

# Balances, by currency and account.
Totals: TypeAlias = Counter[tuple[str, str]]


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
    occurred_at: datetime
    accounting_date: date
    provider_account: str


class Balance(Struct):
    account: Account
    currency: str
    balance: int


class Equation(Struct):
    """captured - refunded - charged_back + cleared = net. The other figures stand apart."""

    currency: str
    captured: int
    refunded: int
    charged_back: int
    net: int
    disputed: int
    owed: int
    fees: int
    suspense: int
    cleared: int


async def list_postings(
    database: Database,
    merchant_id: str,
    window: Window,
    account: str | None = None,
    **wanted: object,
) -> Page[PostingView]:
    conditions = [~IS_POOLED, *matching(postings, **wanted)]
    if account is not None:
        conditions.append(or_(postings.c.source == account, postings.c.destination == account))
    where = {name: wanted.get(name) for name in ("currency", "provider_account")}
    window = replace(window, labels=labels_for(account=account, **where))
    return await read_page(database, postings, merchant_id, conditions, window, _view)


async def read_balances(
    database: Database,
    merchant_id: str,
    as_of: Instant | None = None,
    payment_id: str | None = None,
    **wanted: object,
) -> list[Balance]:
    """Of the postings made up to and including `as_of`."""
    if payment_id is not None:
        made = [] if as_of is None else [postings.c.created_at <= as_of]
        moved = postings_of(merchant_id, select(literal(payment_id, TEXT))).where(*made).subquery()
    elif as_of is None:
        moved = daily_sums.totals(merchant_id)
    else:
        moved = await daily_sums.totals_as_of(database, merchant_id, as_of)
    query = by_route(moved).where(*(moved.c[k] == v for k, v in wanted.items() if v is not None))
    totals = totals_of(await database.query(query))
    return [Balance(Account(name), code, total) for (code, name), total in sorted(totals.items())]


def postings_of(merchant_id: str, payment_ids: Select[Any] | CompoundSelect[Any]) -> Select[Any]:
    # Asked in one step, SQLite passes over the index and reads all of the merchant's postings.
    own = postings.alias()
    positions = select(own.c.position).where(
        own.c.merchant_id == merchant_id, among(own.c.payment_id, payment_ids.scalar_subquery())
    )
    is_theirs = (
        postings.c.merchant_id == merchant_id,
        among(postings.c.position, positions.scalar_subquery()),
    )
    return select(postings).where(*is_theirs)


def by_route(moved: FromClause) -> Select[Any]:
    """For `totals_of`, from postings or from their daily sums."""
    route = moved.c["currency", "source", "destination"]
    return select(*route, func.sum(moved.c.amount)).where(moved.c.source != "").group_by(*route)


def sums_by_route(merchant_id: str) -> Select[Any]:
    """From every posting, without the help of stored sums."""
    return by_route(postings).where(postings.c.merchant_id == merchant_id, ~IS_POOLED)


def totals_of(sums: Iterable[Row]) -> Totals:
    totals: Totals = Counter()
    for row in sums:
        totals[row[0], row[1]] -= int(row[3])
        totals[row[0], row[2]] += int(row[3])
    return totals


def equations(balances: list[Balance]) -> list[Equation]:
    totals: Totals = Counter({(b.currency, b.account): b.balance for b in balances})
    return [equation(code, totals) for code in dict.fromkeys(b.currency for b in balances)]


def equation(currency: str, totals: Totals) -> Equation:
    def held(account: Account) -> int:
        return totals[currency, account]

    cleared = -held(Account.REFUNDS_CLEARED)
    return Equation(
        currency,
        captured=-held(Account.SALES),
        refunded=held(Account.REFUNDS),
        charged_back=held(Account.CHARGEBACKS),
        net=cleared - held(Account.SALES) - held(Account.REFUNDS) - held(Account.CHARGEBACKS),
        disputed=held(Account.DISPUTED),
        owed=-held(Account.REFUNDS_OWED),
        fees=held(Account.FEES),
        suspense=held(Account.SUSPENSE),
        cleared=cleared,
    )


def _view(row: Row) -> PostingView:
    return view_row(
        row, PostingView, "pst", accounting_date=date.fromisoformat(row["accounting_date"])
    )
