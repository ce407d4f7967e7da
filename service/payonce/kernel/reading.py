"""Loading records and balances, to decide on or to show."""

from dataclasses import fields
from datetime import datetime

from msgspec import Struct

from payonce.codec import decode
from payonce.db.paging import Page, Window, matching, read_page, read_row, view_row
from payonce.db.port import Database, Row
from payonce.db.schema import balances, postings, record_entries, records
from payonce.features import KINDS
from payonce.payments.queries import AuditEntryView
from payonce_model.core.pools import Balance, Bucket, Flow, account
from payonce_model.core.records import Record

BUCKETS = tuple(field.name for field in fields(Balance))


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
