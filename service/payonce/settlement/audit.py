"""Payouts and the provider's lines, against the spec."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence

from sqlalchemy import func

from payonce.codec import decode
from payonce.db import schema
from payonce.db.port import Row
from payonce.db.schema import bank_entries, events, payments, payouts, postings
from payonce.db.schema import settlement_lines as lines
from payonce.kernel.audit import (
    UNREADABLE,
    Finding,
    Groups,
    Scope,
    differences,
    names_a_row,
    unreadable,
    violations,
)
from payonce.payments.audit import announcements, described, posting_id
from payonce.settlement.fees import IS_ITS_DIFFERENCE
from payonce.settlement.payout_queries import columns_of
from payonce.settlement.queries import DONE, IS_ITS_PAYMENT, of_payment
from payonce_model.core.ledger import Account, Movement
from payonce_model.settlement.payouts import Payout
from payonce_spec.invariants.settlement import Difference, Listed, PaidOut, charges_implied

_OF_PAYOUTS = (Movement.PAYOUT.value, Movement.PAYOUT_RETURNED.value)


async def check_payouts(scope: Scope) -> AsyncIterator[Finding]:
    """A merchant has a payout a day or so, and they all fit in memory."""
    posted: defaultdict[str, list[Row]] = defaultdict(list)
    announced: defaultdict[str, list[Row]] = defaultdict(list)
    async for row in scope.rows(postings, postings.c.movement.in_(_OF_PAYOUTS)):
        posted[row["cause_id"]].append(row)
    async for row in scope.rows(events, events.c.payment_id.is_(None)):
        if row["type"].startswith("payout."):
            announced[row["object_id"]].append(row)
    is_tied = bank_entries.c.id.in_(scope.select(payouts, payouts.c.bank_entry_id))
    entries = {row["id"]: row async for row in scope.rows(bank_entries, is_tied)}
    async for row in scope.rows(payouts):
        scope.checked[payouts.name] += 1
        family = posted.pop(row["id"], []), announced.pop(row["id"], [])
        try:
            for finding in _payout(row, *family, entries.get(row["bank_entry_id"])):
                yield finding
        except UNREADABLE as error:
            yield unreadable(row["id"], error)
    for payout_id in {*posted, *announced}:
        yield Finding("no_orphans", payout_id, "its row", None, "a payout")


def _payout(
    row: Row, posted: Sequence[Row], announced: Sequence[Row], entry: Row | None
) -> Iterator[Finding]:
    payout = decode(row["record"], Payout)
    expected = columns_of(payout)
    yield from differences("columns_match", row["id"], {n: row[n] for n in expected}, expected)
    paid_out = PaidOut(
        payout.id,
        payout.state,
        payout.version,
        payout.money.amount,
        payout.money.currency,
        described(_in_order(posted)),
        announcements(_in_order(announced)),
        payout.credit is not None,
        None if entry is None else (entry["amount"], entry["currency"]),
    )
    yield from violations(
        payout.id, paid_out, f"{payout.state}, {payout.money}, version {payout.version}"
    )


def _in_order(rows: Sequence[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: row["position"])


_CHARGED = (Account.FEES.value, Account.RESERVE.value)
_IS_CHARGE = postings.c.payment_id.is_(None) & (
    postings.c.source.in_(_CHARGED) | postings.c.destination.in_(_CHARGED)
)


async def check_lines(scope: Scope) -> AsyncIterator[Finding]:
    async for line in _listed(scope):
        implied = charges_implied(line)
        scope.implied.update({(code, account): each for (account, code), each in implied.items()})
        for finding in violations(line.id, line):
            yield finding
    async for row in scope.rows(postings, _IS_CHARGE, ~names_a_row(postings.c.cause_id, lines)):
        yield Finding("no_orphans", posting_id(row), "cause_id", row["cause_id"], "a line")


async def _listed(scope: Scope) -> AsyncIterator[Listed]:
    """The lines that have postings, or should have."""
    causes = scope.select(postings, postings.c.cause_id).where(_IS_CHARGE)
    own = scope.select(postings).where(_IS_CHARGE, names_a_row(postings.c.cause_id, lines))
    own = own.order_by(postings.c.cause_id, postings.c.position)
    is_of_its_cause = postings.c.cause_id == func.coalesce(lines.c.part_id, payments.c.id)
    booked = (
        scope.select(schema.fee_differences, schema.fee_differences.c.id, postings)
        .join_from(schema.fee_differences, lines, IS_ITS_DIFFERENCE)
        .join(payments, IS_ITS_PAYMENT)
        .join(postings, of_payment() & is_of_its_cause)
        .order_by(schema.fee_differences.c.id, postings.c.position)
    )
    query = (
        scope.select(lines, lines, *schema.fee_differences.c["amount", "line_fee"])
        .add_columns(schema.fee_differences.c.currency.label("posted_in"))
        .outerjoin_from(lines, schema.fee_differences, IS_ITS_DIFFERENCE)
        .where(
            (lines.c.posting == DONE)
            | schema.fee_differences.c.id.is_not(None)
            | lines.c.id.in_(causes)
        )
    )
    stream = scope.snapshot.stream
    posted_for, booked_for = Groups(stream(own), "cause_id"), Groups(stream(booked), "id")
    async for row in stream(query.order_by(lines.c.id)):
        yield Listed(
            **{name: row[name] for name in ("id", "kind", "currency", "fee", "net")},
            is_posted=row["posting"] == DONE,
            postings=described(await posted_for.take(row["id"])),
            difference=_difference(row),
            booked=described(await booked_for.take(row["id"])),
        )


def _difference(row: Row) -> Difference | None:
    if row["amount"] is None:
        return None
    return Difference(row["amount"], row["posted_in"], row["line_fee"])
