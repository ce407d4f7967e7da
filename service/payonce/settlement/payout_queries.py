"""Payouts, what their lines come to, and the bank's entries that may be theirs."""

from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct
from sqlalchemy import ColumnElement, case, exists, func, null, or_, select

from payonce.clock import to_datetime
from payonce.db.bulk import Columns, Given, inserting_given
from payonce.db.paging import Page, Window, matching, read_page, read_row, view_row
from payonce.db.port import Database, Row, Statement
from payonce.db.schema import bank_entries, payments, payouts
from payonce.db.schema import settlement_lines as lines
from payonce.kernel.stores import decode_record
from payonce.settlement.queries import IS_ITS_PAYMENT, runs_from, runs_to_text, with_run
from payonce_model.core.policy import DEFAULT_ACCOUNT
from payonce_model.lifecycles.payout import PayoutState
from payonce_model.payments.records import Payment
from payonce_model.settlement.matching import CAPTURES
from payonce_model.settlement.payouts import Payout

LINES_PER_PAGE = 500


class PayoutView(Struct):
    id: str
    provider_payout_id: str
    state: PayoutState
    amount: int
    currency: str
    batch: str | None
    paid_at: datetime | None
    bank_entry_id: str | None
    confirmed_by: str | None
    version: int
    created_at: datetime
    updated_at: datetime
    provider_account: str = DEFAULT_ACCOUNT


class Tally(NamedTuple):
    """The lines of one kind and verdict in a batch."""

    kind: str
    verdict: str
    lines: int
    net: int


def payout_view(payout: Payout, balance: object = None) -> PayoutView:
    credit = payout.credit
    return PayoutView(
        id=payout.id,
        provider_payout_id=payout.provider_payout_id,
        state=payout.state,
        amount=payout.money.amount,
        currency=payout.money.currency,
        batch=payout.batch,
        paid_at=None if payout.paid_at is None else to_datetime(payout.paid_at),
        bank_entry_id=credit.entry_id if credit else None,
        confirmed_by=credit.confirmed_by if credit else None,
        version=payout.version,
        created_at=to_datetime(payout.created_at),
        updated_at=to_datetime(payout.updated_at),
        provider_account=payout.provider_account,
    )


def columns_of(payout: Payout) -> dict[str, object]:
    return {
        "created_at": payout.created_at,
        "provider_account": payout.provider_account,
        "state": payout.state,
        "amount": payout.money.amount,
        "currency": payout.money.currency,
        "batch": payout.batch,
        "bank_text": payout.bank_text,
        "bank_entry_id": payout.credit.entry_id if payout.credit else None,
    }


async def find_payout(database: Database, merchant_id: str, payout_id: str) -> Payout | None:
    row = await read_row(database, payouts, merchant_id, payout_id)
    return None if row is None else _payout(row)


async def payouts_where(
    database: Database, merchant_id: str, *conditions: ColumnElement[bool]
) -> list[Payout]:
    """Never one that was withdrawn."""
    query = select(payouts.c.record).where(payouts.c.merchant_id == merchant_id, *conditions)
    query = query.where(payouts.c.state != PayoutState.WITHDRAWN.value)
    return [_payout(row) for row in await database.query(query.order_by(payouts.c.position))]


async def payouts_of(database: Database, merchant_id: str, payment: Payment) -> list[PayoutView]:
    """In two steps: asked in one, the database would walk every payout."""
    ids = [each for each in (payment.provider_charge_id, payment.settlement_id) if each]
    query = select(lines.c.batch, lines.c.currency).distinct()
    query = query.where(
        lines.c.merchant_id == merchant_id, lines.c.charge_id.in_(ids), lines.c.kind.in_(CAPTURES)
    )
    at = {"provider_account": payment.account.name}
    return [
        payout_view(payout)
        for row in await database.query(query.where(*matching(lines, **at)))
        if row[0]
        for payout in await payouts_where(
            database, merchant_id, *matching(payouts, batch=row[0], currency=row[1], **at)
        )
    ]


async def list_payouts(
    database: Database,
    merchant_id: str,
    window: Window,
    payment_id: str | None = None,
    **wanted: object,
) -> Page[Payout]:
    conditions = matching(payouts, **wanted)
    if payment_id is not None:
        row = await read_row(database, payments, merchant_id, payment_id)
        payment = row and decode_record(row["record"], Payment)
        found = await payouts_of(database, merchant_id, payment) if payment else []
        conditions.append(payouts.c.id.in_([payout.id for payout in found]))
    return await read_page(database, payouts, merchant_id, conditions, window, _payout)


async def tallies(database: Database, merchant_id: str, payout: Payout) -> list[Tally]:
    if payout.batch is None:
        return []
    query = select(lines.c.kind, lines.c.verdict, func.count(), func.sum(lines.c.net)).where(
        *matching(lines, merchant_id=merchant_id, batch=payout.batch),
        *matching(lines, provider_account=payout.provider_account, currency=payout.money.currency),
    )
    rows = await database.query(query.group_by(lines.c.kind, lines.c.verdict))
    return [Tally(row[0], row[1], row[2], int(row[3])) for row in rows]


async def lines_in(
    database: Database, merchant_id: str, payout: PayoutView, *conditions: ColumnElement[bool]
) -> AsyncIterator[Sequence[Row]]:
    """A page at a time. Each has the `payment_id` of the payment that has its charge."""
    if payout.batch is None:
        return
    own = matching(lines, merchant_id=merchant_id, batch=payout.batch, currency=payout.currency)
    own += matching(lines, provider_account=payout.provider_account)
    payment_id = select(payments.c.id).where(IS_ITS_PAYMENT).limit(1).scalar_subquery()
    query = select(lines, payment_id.label("payment_id")).where(*own)
    # The ids come first, by the index alone. Asked for more, SQLite would read all the lines.
    ids = select(lines.c.id).where(*matching(lines, merchant_id=merchant_id, batch=payout.batch))
    ids, last = ids.where(*conditions).order_by(lines.c.id).limit(LINES_PER_PAGE), ""
    while page := [row[0] for row in await database.query(ids.where(lines.c.id > last))]:
        if rows := await database.query(query.where(lines.c.id.in_(page)).order_by(lines.c.id)):
            yield rows
        last = page[-1]


def _payout(row: Row) -> Payout:
    return decode_record(row["record"], Payout)


# What follows the runs, and the text, in each part of an entry's `texts`. No text has either.
_AFTER_RUNS, _AFTER_TEXT = "\x1f", "\x1e"


def _keeping() -> Statement:
    insert = inserting_given(bank_entries, "merchant_id", "runs", "texts")
    new, old = insert.excluded, bank_entries.c
    before, own = (each.runs + _AFTER_RUNS + each.text + _AFTER_TEXT for each in (old, new))
    is_said = (new.text == "") | (func.replace(old.text, new.text, "") != old.text)
    changes = {
        "runs": with_run(old.runs, new.runs),
        "text": case((is_said, old.text), else_=func.ltrim(old.text + " " + new.text)),
        "texts": case(
            (old.texts.is_(None) & (old.text == new.text), null()),
            else_=func.coalesce(old.texts, before, "").concat(own),
        ),
    }
    key = bank_entries.primary_key
    return Statement(insert.on_conflict_do_update(index_elements=key, set_=changes))


_KEEP = _keeping()


def text_from(texts: str, runs: set[str]) -> str:
    """What these runs have said of an entry."""
    said: list[str] = []
    for part in texts.split(_AFTER_TEXT):
        marks, _, text = part.partition(_AFTER_RUNS)
        if runs.intersection(runs_from(marks)) and not any(text in each for each in said):
            said.append(text)
    return " ".join(said).strip()


class BankEntryView(Struct):
    id: str
    account: str
    amount: int
    currency: str
    booked_on: str
    text: str


async def keep_entries(database: Database, merchant_id: str, given: Columns, run_mark: str) -> None:
    shared = {"merchant_id": merchant_id, "runs": runs_to_text([run_mark]), "texts": None}
    for values in Given.in_writes(given):
        await database.write([(_KEEP, values | shared)])


async def find_entry(database: Database, merchant_id: str, entry_id: str) -> BankEntryView | None:
    row = await read_row(database, bank_entries, merchant_id, entry_id)
    return None if row is None else view_row(row, BankEntryView)


async def free_entries(
    database: Database, merchant_id: str, amount: int, texts: Sequence[str], since: str
) -> list[BankEntryView]:
    """Those that no payout has: with the amount, or with one of the texts.

    An entry for another amount must be of the day `since` or later, unless it is a reversal.
    """
    entry = bank_entries.c
    is_taken = exists().where(
        payouts.c.merchant_id == merchant_id, payouts.c.bank_entry_id == entry.id
    )
    free = select(bank_entries).where(entry.merchant_id == merchant_id, ~is_taken)
    rows = [*await database.query(free.where(entry.amount == amount))]
    if texts:
        quotes = (func.lower(entry.text).contains(text, autoescape=True) for text in texts)
        is_later = entry.booked_on >= since
        quoting = free.where(or_(*quotes))
        is_reversal = entry.amount < 0 if amount > 0 else entry.amount > 0
        # As a product, so that they are found by their days and not among all credits.
        is_other = entry.amount != amount, entry.amount * (1 if amount > 0 else -1) >= 0
        rows += await database.query(quoting.where(*is_other, is_later))
        rows += await database.query(quoting.where(is_reversal))
    return [view_row(row, BankEntryView) for row in rows]
