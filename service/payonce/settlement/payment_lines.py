"""What a payment came to at the provider: its lines, in the currency in which they settled."""

from datetime import datetime
from decimal import Context, Decimal

from msgspec import Struct
from sqlalchemy import select

from payonce.clock import to_datetime
from payonce.db.port import Database
from payonce.db.schema import settlement_lines as lines
from payonce.settlement.line_stores import line_in
from payonce_model.core.money import Money
from payonce_model.payments.records import Payment
from payonce_model.settlement.lines import StoredLine
from payonce_model.settlement.matching import Verdict

# Both amounts are rounded, so further digits would say nothing.
_RATES = Context(prec=6)


class LineView(Struct):
    """`gross`, `fee` and `net` are in `currency`, and money towards the merchant is positive."""

    id: str
    kind: str
    verdict: Verdict
    currency: str
    gross: int
    fee: int
    net: int
    customer_amount: int
    customer_currency: str
    # Of a conversion: units of `currency` for one of `customer_currency`.
    exchange_rate: str | None
    batch: str | None
    occurred_at: datetime | None


async def lines_of(database: Database, merchant_id: str, payment: Payment) -> list[LineView]:
    """Oldest first."""
    ids = [each for each in (payment.provider_charge_id, payment.settlement_id) if each]
    query = select(lines).where(lines.c.merchant_id == merchant_id, lines.c.charge_id.in_(ids))
    query = query.where(lines.c.provider_account == payment.account.name)
    found = [line_in(row) for row in await database.query(query) if row["is_itemized"]]
    return [_view(line) for line in sorted(found, key=lambda e: (e.occurred_at or 0, e.id))]


def _view(line: StoredLine) -> LineView:
    paid, rate = line.paid, None
    if paid.currency != line.currency and paid.amount:
        settled = Decimal(Money(line.gross, line.currency).major)
        rate = f"{abs(_RATES.divide(settled, Decimal(paid.major))).normalize():f}"
    money = line.currency, line.gross, line.fee, line.net, abs(paid.amount), paid.currency, rate
    at = None if line.occurred_at is None else to_datetime(line.occurred_at)
    return LineView(line.id, line.kind, line.verdict, *money, line.batch, at)
