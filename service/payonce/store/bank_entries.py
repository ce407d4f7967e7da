"""The bank's entries, each kept once, and those that may be a payout's."""

from collections.abc import Sequence

from msgspec import Struct
from sqlalchemy import exists, func, or_, select

from payonce.database.port import Database, Statement
from payonce.store.bulk import Columns, Given, inserting_given
from payonce.store.paging import read_row, view_row
from payonce.store.tables import bank_entries, payouts

_KEEP = Statement(inserting_given(bank_entries, "merchant_id").on_conflict_do_nothing())


class BankEntryView(Struct):
    id: str
    account: str
    amount: int
    currency: str
    booked_on: str
    text: str


async def keep_entries(database: Database, merchant_id: str, given: Columns) -> None:
    for values in Given.in_writes(given):
        await database.write([(_KEEP, values | {"merchant_id": merchant_id})])


async def find_entry(database: Database, merchant_id: str, entry_id: str) -> BankEntryView | None:
    row = await read_row(database, bank_entries, merchant_id, entry_id)
    return None if row is None else view_row(row, BankEntryView)


async def free_entries(
    database: Database, merchant_id: str, amount: int, texts: Sequence[str], days: tuple[str, str]
) -> list[BankEntryView]:
    """Those that no payout has: with the amount, or with one of the texts.

    A credit of another amount must be within the days. A reversal can come at any time.
    """
    entry = bank_entries.c
    is_taken = exists().where(
        payouts.c.merchant_id == merchant_id, payouts.c.bank_entry_id == entry.id
    )
    free = select(bank_entries).where(entry.merchant_id == merchant_id, ~is_taken)
    rows = [*await database.query(free.where(entry.amount == amount))]
    if texts:
        quotes = (func.lower(entry.text).contains(text, autoescape=True) for text in texts)
        is_near = (entry.booked_on >= days[0]) & (entry.booked_on <= days[1])
        quoting = free.where(or_(*quotes))
        rows += await database.query(
            quoting.where(entry.amount != amount, entry.amount > 0, is_near)
        )
        rows += await database.query(quoting.where(entry.amount < 0))
    return [view_row(row, BankEntryView) for row in rows]
