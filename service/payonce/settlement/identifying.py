"""Making up for what a file leaves out: the ids of some movements."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Column, Table, Text, bindparam, select

from payonce.codec import to_text
from payonce.db.bulk import Given
from payonce.db.port import Database, Statement
from payonce.db.schema import disputes, payments, refunds, settlement_lines
from payonce.settlement.matching import ask_about
from payonce.settlement.queries import is_payment_of
from payonce.settlement.readers import plain, stripe_exports
from payonce.settlement.readers.files import STAND_IN
from payonce.settlement.results import FileRead
from payonce.settlement.worksheet import CHARGE, Worksheet
from payonce_model.settlement.matching import CHARGEBACKS, REFUNDS

_GIVEN, _MERCHANT, _stored = (
    select(Given().text(0)),
    bindparam("merchant", type_=Text),
    settlement_lines.c,
)

_ACCOUNT = bindparam("account", type_=Text)


async def expect_separate_refunds(sheet: Worksheet, files: Sequence[FileRead]) -> None:
    """Only in a list of charges must a charge's own row show that it was refunded."""
    of_charges = (plain.LAYOUT.format, stripe_exports.PAYMENTS.format)
    for index in (index for index, file in enumerate(files) if file.format not in of_charges):
        await sheet.query(
            """UPDATE matches SET refunded_at = NULL FROM files
            WHERE file = ? AND NOT is_itemized AND line BETWEEN first AND last""",
            index,
        )


# A payout's line from Stripe's list of payouts, and its line from the balance, are one line.

_STORED_PAYOUTS = Statement(
    select(*_stored["source_id", "kind", "id", "currency", "fee", "net"]).where(
        _stored.merchant_id == _MERCHANT,
        _stored.provider_account == _ACCOUNT,
        _stored.charge_id.is_(None),
        _stored.source_id.is_not(None),
        _stored.source_id.in_(_GIVEN),
        _stored.is_itemized == 1,
    )
)
_FIND_PAYOUTS = """CREATE TABLE payout_lines (line INTEGER PRIMARY KEY);
INSERT INTO payout_lines SELECT line FROM itemized
WHERE kind IN ('payout', 'payout_return') AND source_id NOT NULL;
CREATE TABLE known_payouts (source_id, kind, id, currency, fee, net, PRIMARY KEY (source_id, kind))
"""
_PAYOUT_IDS = "SELECT DISTINCT source_id FROM lines WHERE line IN payout_lines"
# The id that came first stays. The list has no fees, so it takes those of the balance's line.
_JOIN_PAYOUTS = f"""
INSERT OR IGNORE INTO known_payouts SELECT source_id, kind, id, currency, fee, net FROM lines
WHERE line IN payout_lines ORDER BY id GLOB '{{prefix}}{STAND_IN}*', fee = 0, line;
UPDATE lines SET fee = known.fee, net = known.net FROM known_payouts known
WHERE line IN payout_lines AND file IN (SELECT value FROM json_each(?))
    AND (lines.source_id, lines.kind) = (known.source_id, known.kind)
    AND (lines.gross, lines.currency) = (known.net + known.fee, known.currency);
UPDATE lines SET id = known.id FROM known_payouts known
WHERE line IN payout_lines AND (lines.source_id, lines.kind) = (known.source_id, known.kind)
    AND (lines.id GLOB '{{prefix}}{STAND_IN}*' OR known.id GLOB '{{prefix}}{STAND_IN}*');
-- Of two copies only one will stay, and the list alone has the text for the bank.
UPDATE lines SET bank_text = told.text FROM (
    SELECT id, max(bank_text) AS text FROM lines WHERE line IN payout_lines GROUP BY id
) told WHERE line IN payout_lines AND lines.id = told.id AND bank_text IS NULL"""


async def identify_payouts(
    sheet: Worksheet, files: Sequence[FileRead], stored_in: tuple[Database, str] | None
) -> None:
    await sheet.query(_FIND_PAYOUTS)
    if stored_in:
        database, merchant_id = stored_in
        async for ids in sheet.batches(_PAYOUT_IDS):
            rows = await ask_about(sheet, database, merchant_id, _STORED_PAYOUTS, ids)
            await sheet.add_rows("known_payouts", rows)
    lists = [n for n, file in enumerate(files) if file.format == stripe_exports.PAYOUTS.format]
    await sheet.query(_JOIN_PAYOUTS.format(prefix=sheet.id_prefix), to_text(lists))


# Some files name only the charge on the line of a refund or a chargeback.

_UNNAMED = f"""SELECT {CHARGE}, line, id, kind, is_itemized,
    coalesce(amount, abs(gross)), coalesce(amount_currency, currency)
    FROM lines l CROSS JOIN files USING (file)
    WHERE kind IN {{}} AND source_id IS NULL AND {CHARGE} NOT NULL ORDER BY line"""
_NAMED = """SELECT source_id, kind, is_itemized, id FROM lines CROSS JOIN files USING (file)
    WHERE kind IN {} AND source_id IN (SELECT value FROM json_each(?))"""
_NAME = """UPDATE lines SET source_id = value ->> 1 FROM json_each(?) WHERE line = value ->> 0"""


def _parts(table: Table, key: Column[Any]) -> Statement:
    """The refunds or disputes of the given charges, each beside any line that it has already."""
    is_its_line = (
        (_stored.merchant_id == payments.c.merchant_id)
        & (_stored.provider_account == payments.c.provider_account)
        & (_stored.charge_id == payments.c.provider_charge_id)
        & (_stored.source_id == table.c.provider_id)
    )
    return Statement(
        select(key, *table.c["amount", "currency", "provider_id"])
        .add_columns(*_stored["kind", "is_itemized", "id"])
        .join_from(payments, table, is_payment_of(table))
        .outerjoin(settlement_lines, is_its_line)
        .where(
            payments.c.merchant_id == _MERCHANT, key.in_(_GIVEN), table.c.provider_id.is_not(None)
        )
        .where(payments.c.provider_account == _ACCOUNT)
        .order_by(table.c.state == "failed", table.c.position + 0)
    )


_PARTS = {
    kinds: [_parts(table, key) for key in payments.c["provider_charge_id", "settlement_id"]]
    for kinds, table in ((REFUNDS, refunds), (CHARGEBACKS, disputes))
}


async def identify_reversals(sheet: Worksheet, database: Database, merchant_id: str) -> None:
    """Such a line is about its charge's refund or dispute of that amount, if no other line is."""
    for kinds, queries in _PARTS.items():
        async for batch in sheet.batches(_UNNAMED.format(kinds)):
            values = Given.values(batch[:1]) | {"merchant": merchant_id, "account": sheet.account}
            rows = [tuple(row) for query in queries for row in await database.query(query, values)]
            candidates: defaultdict[tuple[Any, ...], list[str]] = defaultdict(list)
            for row in rows:
                candidates[row[:3]].append(row[3])
            named = await sheet.query(_NAMED.format(kinds), to_text([row[3] for row in rows]))
            # By a part and a kind of line: the line that lists it. One that posts nothing is apart.
            taken = {row[:3]: row[3] for row in (*named, *(row[3:] for row in rows))}
            found = []
            for charge, line, line_id, kind, is_itemized, *money in zip(*batch, strict=True):
                places = [(part, kind, is_itemized) for part in candidates[charge, *money]]
                own = [place for place in places if taken.get(place) == line_id]
                if chosen := own or [place for place in places if place not in taken]:
                    taken[chosen[0]] = line_id
                    found.append((line, chosen[0][0]))
            await sheet.query(_NAME, to_text(found))
