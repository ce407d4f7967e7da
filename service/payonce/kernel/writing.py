"""A Draft, as the rows that it writes.

Every commit locks in one order: its key, its payment, records by id, then balances by id.
"""

from collections.abc import Iterator
from dataclasses import asdict

from sqlalchemy import BigInteger, Table, Update, bindparam, or_, update

from payonce.cases import queries
from payonce.cases.queries import resolving_once
from payonce.clock import NewId
from payonce.codec import to_text
from payonce.db.port import Statement, Write, inserting
from payonce.db.schema import balances, events, postings, record_entries, records
from payonce.features import KINDS
from payonce.kernel.reading import BUCKETS
from payonce_model.core.draft import Draft
from payonce_model.core.pools import Balance
from payonce_model.core.records import Record

RECORD_COLUMNS = ("version", "state", "due_at", "parent_id", "customer_id")


def _updating(table: Table) -> Update:
    is_this = table.c.merchant_id == bindparam("merchant"), table.c.id == bindparam("this_id")
    return update(table).where(*is_this)


def _or_conflict(clause: Update) -> Statement:
    return Statement(clause, must_change_row=True, has_own_row=True)


_UNCHANGED = _updating(records).where(records.c.version == bindparam("loaded_version"))
_INSERT_RECORD = Statement(inserting(records))
_UPDATE_RECORD = _or_conflict(
    _UNCHANGED.values({name: bindparam(name) for name in ("record", *RECORD_COLUMNS)})
)
# It raises no version, so those who only read a record never conflict with each other.
_GUARD_RECORD = _or_conflict(_UNCHANGED.values(version=records.c.version))

_MORE = {name: bindparam(f"more_{name}", type_=BigInteger) for name in BUCKETS}
_INSERT_BALANCE = Statement(inserting(balances))
# Too little left is a Conflict, so the model decides again and refuses in its own words. The
# table's CHECK stands behind this.
_ADD_TO_BALANCE = _or_conflict(
    _updating(balances)
    .where(
        or_(
            _MORE["available"] >= 0,
            balances.c.available + _MORE["available"] >= balances.c.overrun,
        )
    )
    .values({name: balances.c[name] + more for name, more in _MORE.items()})
)
_INSERT_ENTRY = Statement(inserting(record_entries))
_INSERT_POSTING = Statement(inserting(postings, "payment_id"))
_INSERT_EVENT = Statement(inserting(events, "payment_id"))


def writes_of(merchant_id: str, draft: Draft, actor: str, new_id: NewId) -> Iterator[Write]:
    for each in sorted(draft.records):
        yield _record(merchant_id, draft.records[each], draft.loaded.get((Record, each)))
    for each in sorted(draft.increments):
        is_new = draft.loaded.get((Balance, each), True) is None
        yield _balance(merchant_id, each, draft.increments[each], is_new)

    stamp = {"merchant_id": merchant_id, "created_at": draft.now}
    for entry in draft.audit:
        yield _INSERT_ENTRY, stamp | asdict(entry) | {"actor": actor}
    for transfer in draft.transfers:
        source, destination = transfer.accounts
        route = {"movement": transfer.flow, "source": source, "destination": destination}
        moved = {"amount": transfer.portion.amount, "currency": transfer.portion.unit}
        cause = {"cause_id": transfer.cause_id, "created_at": transfer.made_at}
        yield _INSERT_POSTING, stamp | route | moved | cause
    for event in draft.events:
        record = event.record
        about = {"type": event.type, "object_id": record.id, "version": record.version}
        data = to_text(KINDS[record.noun].view(record, event.balance))
        yield _INSERT_EVENT, stamp | about | {"id": new_id("evt"), "data": data}
    for case in draft.cases:
        yield queries.opening(merchant_id, case, case.payment_id, draft.now)
    for resolution in draft.resolutions:
        yield queries.resolving(merchant_id, resolution, draft.now)
    if draft.received:
        yield resolving_once(merchant_id, draft.received, draft.now)


def _record(merchant_id: str, record: Record, loaded: Record | None) -> Write:
    this = {"merchant": merchant_id, "this_id": record.id}
    if record is loaded:
        return _GUARD_RECORD, this | {"loaded_version": record.version}
    values = {name: getattr(record, name) for name in RECORD_COLUMNS} | {"record": to_text(record)}
    if loaded:
        return _UPDATE_RECORD, values | this | {"loaded_version": loaded.version}
    identity = {"merchant_id": merchant_id, "id": record.id, "kind": record.noun}
    return _INSERT_RECORD, values | identity | {"created_at": record.created_at}


def _balance(merchant_id: str, pool_id: str, increment: Balance, is_new: bool) -> Write:
    if is_new:
        return _INSERT_BALANCE, {"merchant_id": merchant_id, "id": pool_id, **asdict(increment)}
    more = {f"more_{name}": amount for name, amount in asdict(increment).items()}
    return _ADD_TO_BALANCE, {"merchant": merchant_id, "this_id": pool_id, **more}
