"""Each commerce record against its columns and history, and each pool against its postings."""

from collections.abc import AsyncIterator, Iterator, Sequence

from sqlalchemy import func

from payonce.db.port import Row
from payonce.db.schema import (
    balances,
    clocks,
    endpoints,
    idempotency_keys,
    journal,
    postings,
    records,
)
from payonce.kernel.audit import (
    UNREADABLE,
    Finding,
    Scope,
    differences,
    names_a_row,
    unreadable,
    violations,
)
from payonce.kernel.stores import BUCKETS
from payonce.payments.daily_sums import IS_POOLED
from payonce_model.core.pools import Bucket, account
from payonce_model.core.records import AuditType
from payonce_spec.invariants.books import Posting
from payonce_spec.invariants.obligations import LONGEST_CLAIM
from payonce_spec.invariants.pools import History, Pool


async def check(scope: Scope) -> AsyncIterator[Finding]:
    for findings in (_records(scope), _pools(scope), _orphans(scope)):
        async for finding in findings:
            yield finding


async def _records(scope: Scope) -> AsyncIterator[Finding]:
    async for row, family in scope.families(records, journal):
        try:
            for finding in _record(scope, row, family[journal]):
                yield finding
        except UNREADABLE as error:
            yield unreadable(row["id"], error)


def _record(scope: Scope, row: Row, journaled: Sequence[Row]) -> Iterator[Finding]:
    record = scope.record_in(row)
    entries, events = scope.history(journaled)
    names = ("id", "state", "parent_id", "customer_id", "created_at")
    expected = {name: getattr(record, name) for name in names}
    yield from differences("columns_match", row["id"], {n: row[n] for n in names}, expected)
    planned, stored = record.due_at, row["due_at"]
    if planned and (stored is None or stored > max(planned, scope.now + LONGEST_CLAIM)):
        yield Finding("work_is_due", record.id, "due_at", stored, planned)
    moves = (e for e in entries if e.type in (AuditType.CREATED, AuditType.TRANSITION))
    history = History(
        record.noun,
        record.state,
        record.version,
        tuple((event.get("version"), event.get("state")) for event in events),
        tuple((move.from_state, move.to_state) for move in moves),
    )
    yield from violations(record.id, history)


async def _pools(scope: Scope) -> AsyncIterator[Finding]:
    route, counted = postings.c["source", "destination", "currency"], 0
    sums = scope.select(postings, *route, func.sum(postings.c.amount), func.count())
    async for row in scope.rows(balances):
        scope.checked[balances.name] += 1
        accounts = [account(row["id"], bucket) for bucket in Bucket]
        query = sums.where(postings.c.payment_id.is_(None), postings.c.source.in_(accounts))
        routes = [each async for each in scope.snapshot.stream(query.group_by(*route))]
        counted += sum(each[4] for each in routes)
        posted = tuple(Posting(each[0], each[1], int(each[3]), each[2]) for each in routes)
        available, held, spent, overrun = (row[name] for name in BUCKETS)
        for finding in violations(
            row["id"], Pool(row["id"], available, held, spent, overrun, posted)
        ):
            yield finding
    async for row in scope.snapshot.stream(scope.select(postings, func.count()).where(IS_POOLED)):
        if row[0] != counted:
            about = "postings of pools that have no balance"
            yield Finding("no_orphans", scope.merchant_id, about, row[0] - counted, 0)


async def _orphans(scope: Scope) -> AsyncIterator[Finding]:
    key = idempotency_keys.c
    names_record = key.payment_id.is_(None) & key.object_id.is_not(None)
    is_real = names_a_row(key.object_id, records) | names_a_row(key.object_id, endpoints)
    is_real |= key.object_id == clocks.name  # a move of the sandbox's clock
    async for row in scope.rows(idempotency_keys, names_record, ~is_real):
        yield Finding("keys_name_objects", row["key"], row["scope"], row["object_id"], "a record")
