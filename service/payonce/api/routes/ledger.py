from contextlib import nullcontext

from msgspec import Struct

from payonce.api.exchange import Exchange
from payonce.api.operations import route
from payonce.api.shapes import ListQuery, Strict, currency, instant
from payonce.engine.admission import Heavy
from payonce.fields import CurrencyText, Name, Time
from payonce.store import ledger
from payonce.store.accounts import Role
from payonce.store.ledger import Balance, Equation, PostingView
from payonce.views import Page
from payonce_model.ledger import Account


class PostingQuery(ListQuery):
    payment_id: Name | None = None
    account: Account | None = None
    currency: CurrencyText | None = None

    def __post_init__(self) -> None:
        self.currency = self.currency and currency(self.currency)


class BalanceQuery(Strict):
    payment_id: Name | None = None
    account: Account | None = None
    currency: CurrencyText | None = None
    as_of: Time | None = None


class Balances(Struct):
    data: list[Balance]
    has_more: bool
    equations: list[Equation]


@route("GET", "/ledger/postings", role=Role.SUPPORT, query=PostingQuery, returns=Page[PostingView])
async def list_postings(exchange: Exchange) -> Page[PostingView]:
    """List postings, newest first."""
    query = exchange.query(PostingQuery)
    return await ledger.list_postings(
        exchange.database, exchange.merchant_id, query.window(), **query.filters()
    )


@route("GET", "/ledger/balances", role=Role.SUPPORT, query=BalanceQuery, returns=Balances)
async def get_balances(exchange: Exchange) -> Balances:
    """Each account's balance, and the closing equation for each currency, now or as of a time."""
    query = exchange.query(BalanceQuery)
    async with nullcontext() if query.payment_id else exchange.turn(Heavy.TOTALS):
        balances = await ledger.read_balances(
            exchange.database,
            exchange.merchant_id,
            instant(query.as_of),
            payment_id=query.payment_id,
            currency=query.currency and currency(query.currency),
        )
    shown = [balance for balance in balances if query.account in (None, balance.account)]
    return Balances(shown, False, ledger.equations(balances))
