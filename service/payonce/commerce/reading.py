"""Loading records and balances, to decide on or to show."""

from collections.abc import Sequence
from dataclasses import fields
from datetime import datetime

from msgspec import Struct
from sqlalchemy import bindparam, exists, select, update

from payonce.codec import decode
from payonce.commerce.kinds import KINDS
from payonce.database.port import Database, Row, Statement
from payonce.store.paging import Window, matching, read_page, read_row, view_row
from payonce.store.payments import CLAIM_SPAN, AuditEntryView
from payonce.store.tables import balances, merchants, postings, record_entries, records
from payonce.views import Page
from payonce_model.commerce.pools import Balance, Bucket, Flow, account
from payonce_model.commerce.records import Record
from payonce_model.instants import Instant

BUCKETS = tuple(field.name for field in fields(Balance))

_IS_DUE = records.c.due_at <= bindparam("now")
_MERCHANTS_DUE = Statement(
    select(merchants.c.merchant_id).where(
        exists().where(records.c.merchant_id == merchants.c.merchant_id, _IS_DUE)
    )
)
_OURS = records.c.merchant_id == bindparam("merchant")
_EARLIEST_DUE = (
    select(records.c.id)
    .where(_OURS, _IS_DUE)
    .order_by(records.c.due_at)
    .limit(bindparam("limit"))
    .with_for_update(skip_locked=True)
)
_CLAIM_DUE = Statement(
    update(records)
    .where(_OURS, records.c.id.in_(_EARLIEST_DUE))
    .values(due_at=bindparam("until"))
    .returning(records.c.id)
)


class TransferView(Struct):
    id: str
    movement: Flow
    source: str
    destination: str
    amount: int
    currency: str
    cause_id: str
    created_at: datetime


def record_in(row: Row) -> Record:
    record: Record = decode(row["record"], KINDS[row["kind"]].record)
    return record


def balance_in(row: Row) -> Balance:
    return Balance(*(row[name] for name in BUCKETS))


async def load_record(database: Database, merchant_id: str, id: str) -> Record | None:
    row = await read_row(database, records, merchant_id, id)
    return None if row is None else record_in(row)


async def load_balance(database: Database, merchant_id: str, pool_id: str) -> Balance | None:
    row = await read_row(database, balances, merchant_id, pool_id)
    return None if row is None else balance_in(row)


async def list_records(
    database: Database, merchant_id: str, kind: type[Record], window: Window, **wanted: object
) -> Page[Record]:
    conditions = matching(records, kind=kind.noun, **wanted)
    return await read_page(database, records, merchant_id, conditions, window, record_in)


async def list_trail(
    database: Database, merchant_id: str, id: str, window: Window
) -> Page[AuditEntryView]:
    def view(row: Row) -> AuditEntryView:
        return view_row(row, AuditEntryView, "aud")

    conditions = matching(record_entries, object_id=id)
    return await read_page(database, record_entries, merchant_id, conditions, window, view)


async def list_transfers(
    database: Database, merchant_id: str, pool_id: str, window: Window
) -> Page[TransferView]:
    def view(row: Row) -> TransferView:
        return view_row(row, TransferView, "pst")

    accounts = [account(pool_id, bucket) for bucket in Bucket]
    conditions = [postings.c.payment_id.is_(None), postings.c.source.in_(accounts)]
    return await read_page(database, postings, merchant_id, conditions, window, view)


async def merchants_with_due_records(database: Database, now: Instant) -> Sequence[str]:
    return [row[0] for row in await database.query(_MERCHANTS_DUE, {"now": now})]


async def claim_due_records(
    database: Database, merchant_id: str, now: Instant, limit: int
) -> Sequence[str]:
    values = {"merchant": merchant_id, "now": now, "until": now + CLAIM_SPAN, "limit": limit}
    return sorted(row[0] for row in await database.change(_CLAIM_DUE, values))
