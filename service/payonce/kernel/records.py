"""Reading records to show them, and telling one that its time has come."""

from datetime import datetime
from operator import itemgetter
from typing import TypeVar

from msgspec import Struct

from payonce.db.paging import Page, Window, position_of, read_page, read_rows, view_row
from payonce.db.port import Database, Row
from payonce.db.schema import postings, records
from payonce.kernel.execute import CommandContext, Kernel
from payonce.kernel.merchants import Merchant
from payonce_model.core.draft import Draft, Work
from payonce_model.core.pools import Balance, Bucket, Flow, account
from payonce_model.core.records import Record

R = TypeVar("R", bound=Record)


class TransferView(Struct):
    id: str
    movement: Flow
    source: str
    destination: str
    amount: int
    currency: str
    cause_id: str
    created_at: datetime


async def tick(kernel: Kernel, context: CommandContext, record_id: str) -> Record:
    def decision(draft: Draft) -> Record:
        record = draft.read(Record, record_id)
        kind = kernel.kinds[record.noun]
        must_wait = kind.tick_is_deadline and Work.DEADLINES in draft.paused
        if record.is_due(draft.now) and kind.tick and not must_wait:
            kind.tick(draft, record)
        return draft.read(Record, record_id)

    return await kernel.execute(context, decision)


async def load(kernel: Kernel, merchant: Merchant, kind: type[R], id: str) -> R:
    return await _up_to_date(kernel, merchant, await kernel.load(merchant.id, kind, id))


async def show(kernel: Kernel, merchant: Merchant, kind: type[Record], id: str) -> Struct:
    return await _view(kernel, merchant, await load(kernel, merchant, kind, id))


async def show_page(
    kernel: Kernel, merchant: Merchant, kind: type[Record], window: Window, **wanted: object
) -> Page[Struct]:
    page = await list_records(kernel, merchant.id, kind, window, **wanted)
    current = [await _up_to_date(kernel, merchant, record) for record in page.data]
    return Page([await _view(kernel, merchant, record) for record in current], page.has_more)


async def list_records(
    kernel: Kernel, merchant_id: str, kind: type[Record], window: Window, **wanted: object
) -> Page[Record]:
    read, wanted["kind"] = kernel.kinds.records.read, kind.noun
    return await read_page(kernel.database, records, merchant_id, (), window, read, **wanted)


async def list_transfers(
    database: Database, merchant_id: str, pool_id: str, window: Window
) -> Page[TransferView]:
    def view(row: Row) -> TransferView:
        return view_row(row, TransferView, "pst")

    # An account at a time: for them all, a database would read every pool's postings, or sort.
    after = None
    if window.starting_after is not None:
        after = await position_of(database, postings, merchant_id, window.starting_after)
    rows: list[Row] = []
    for bucket in Bucket:
        own = postings.c.payment_id.is_(None), postings.c.source == account(pool_id, bucket)
        rows += await read_rows(database, postings, merchant_id, own, window, after)
    rows.sort(key=itemgetter("position"), reverse=not window.oldest_first)
    return Page([view(row) for row in rows[: window.limit]], len(rows) > window.limit)


async def _up_to_date(kernel: Kernel, merchant: Merchant, record: R) -> R:
    if record.is_due(kernel.clock()) and kernel.kinds[record.noun].ticks_when_read:
        current = await tick(kernel, CommandContext(merchant, "recovery"), record.id)
        assert isinstance(current, type(record))
        return current
    return record


async def _view(kernel: Kernel, merchant: Merchant, record: Record) -> Struct:
    balance = await kernel.find(merchant.id, Balance, record.pool_id) if record.pool_id else None
    return kernel.kinds[record.noun].view_of(record, balance)
