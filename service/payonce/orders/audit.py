"""Orders, products, promotions and wallets, each against the others that it involves."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import replace

from sqlalchemy import Table

from payonce.db.port import Row
from payonce.db.schema import balances, cases, payments, postings, records
from payonce.kernel.audit import UNREADABLE, Finding, Scope, violations
from payonce.kernel.stores import BALANCES, decode_record
from payonce.payments.audit import described
from payonce_model.core.pools import Balance
from payonce_model.core.records import Record
from payonce_model.orders.products import Product
from payonce_model.orders.promotions import Promotion, promotion_id_of
from payonce_model.orders.records import Order
from payonce_model.orders.wallets import Wallet
from payonce_model.payments.records import Payment
from payonce_spec import subjects
from payonce_spec.describing import describe_payment, describe_prices
from payonce_spec.invariants.orders import Owned


async def check(scope: Scope) -> AsyncIterator[Finding]:
    """What cannot be read is passed over: the checks of records and payments report it."""
    redeemers: defaultdict[str, list[str]] = defaultdict(list)
    uncounted = replace(scope, checked=Counter())
    async for row, family in uncounted.families(records, postings, by="cause_id"):
        with suppress(*UNREADABLE):
            record = scope.record_in(row)
            if isinstance(record, Order) and record.promotion_code and subjects.redeems(record):
                redeemers[promotion_id_of(record.promotion_code)].append(record.customer_id)
            for subject in await _subjects(scope, record, family[postings]):
                for finding in violations(record.id, subject):
                    yield finding
    for findings in (_promotions(scope, redeemers), _owned_payments(scope)):
        async for finding in findings:
            yield finding


async def _subjects(scope: Scope, record: Record, caused: Sequence[Row]) -> Sequence[object]:
    match record:
        case Order(card=card):
            row = await _row(scope, payments, card.payment_id) if card else None
            payment = decode_record(row["record"], Payment) if row else None
            case_ids: set[str] = set()
            if card and record.repaying_ids:
                case_ids = await scope.open_case_ids(cases.c.payment_id == card.payment_id)
            is_due = row is not None and row["due_at"] is not None and row["due_at"] <= scope.now
            children = await _children(scope, record)
            return subjects.of_order(
                record, children, payment, described(caused), case_ids, is_payment_due=is_due
            )
        case Product():
            return [describe_prices(record, await _children(scope, record))]
        case Wallet():
            return [subjects.of_wallet(record, await _balance(scope, record.id))]
    return ()


async def _promotions(scope: Scope, redeemers: dict[str, list[str]]) -> AsyncIterator[Finding]:
    async for row in scope.rows(records, records.c.kind == Promotion.noun):
        with suppress(*UNREADABLE):
            promotion = decode_record(row["record"], Promotion)
            uses = await _balance(scope, promotion.id)
            redemptions = subjects.of_promotion(promotion, uses, redeemers[promotion.id])
            for finding in violations(promotion.id, redemptions):
                yield finding


async def _owned_payments(scope: Scope) -> AsyncIterator[Finding]:
    async for row in scope.rows(payments, payments.c.record.contains('"owner_id":"')):
        with suppress(*UNREADABLE):
            payment = decode_record(row["record"], Payment)
            if not (owner_id := payment.params.owner_id):
                continue
            if (found := await _row(scope, records, owner_id)) is None:
                yield Finding("no_orphans", payment.id, "owner_id", owner_id, "a record")
            elif isinstance(owner := scope.record_in(found), Order):
                named_id = owner.card.payment_id if owner.card else None
                for finding in violations(payment.id, Owned(describe_payment(payment), named_id)):
                    yield finding


async def _row(scope: Scope, table: Table, id: str) -> Row | None:
    return next(iter([row async for row in scope.rows(table, table.c.id == id)]), None)


async def _balance(scope: Scope, pool_id: str) -> Balance:
    row = await _row(scope, balances, pool_id)
    return Balance() if row is None else BALANCES.read(row)


async def _children(scope: Scope, parent: Record) -> list[Record]:
    return [
        scope.record_in(row) async for row in scope.rows(records, records.c.parent_id == parent.id)
    ]
