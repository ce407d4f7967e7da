"""Payouts and the provider's lines, against the spec."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import Column, ColumnElement, Select, case, exists, false, func, or_

from payonce.db.port import Row
from payonce.db.schema import (
    bank_entries,
    cases,
    disputes,
    fee_differences,
    journal,
    payments,
    payouts,
    postings,
    refunds,
)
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
from payonce.kernel.journal import StoredEvent
from payonce.kernel.stores import decode_record
from payonce.payments.audit import announcements, described
from payonce.payments.daily_sums import IS_POOLED
from payonce.settlement.fees import IS_ITS_DIFFERENCE
from payonce.settlement.line_stores import line_in
from payonce.settlement.payout_queries import columns_of
from payonce.settlement.queries import DUE, IS_ITS_PAYMENT, is_payment_of, of_payment
from payonce_model.core.ledger import ROUTES, Account, Movement
from payonce_model.settlement.matching import OF_PAYOUTS
from payonce_model.settlement.payouts import Payout
from payonce_spec.invariants.settlement import (
    Listed,
    ListedMovement,
    PaidOut,
    Withdrawn,
    balances_of,
)

_OF_PAYOUTS = [str(movement) for movement, route in ROUTES.items() if Account.BANK in route]


async def check_payouts(scope: Scope) -> AsyncIterator[Finding]:
    """A merchant has a payout a day or so, and they all fit in memory."""
    posted: defaultdict[str, list[Row]] = defaultdict(list)
    async for row in scope.rows(postings, postings.c.movement.in_(_OF_PAYOUTS)):
        posted[row["cause_id"]].append(row)
    is_tied = bank_entries.c.id.in_(scope.select(payouts, payouts.c.bank_entry_id))
    entries = {row["id"]: row async for row in scope.rows(bank_entries, is_tied)}
    async for row, family in scope.families(payouts, journal):
        own, entry = posted.pop(row["id"], []), entries.get(row["bank_entry_id"])
        try:
            for finding in _payout(row, own, scope.history(family[journal])[1], entry):
                yield finding
        except UNREADABLE as error:
            yield unreadable(row["id"], error)
    for payout_id in posted:
        yield Finding("no_orphans", payout_id, "its row", None, "a payout")


def _payout(
    row: Row, posted: Sequence[Row], announced: Sequence[StoredEvent], entry: Row | None
) -> Iterator[Finding]:
    payout = decode_record(row["record"], Payout)
    expected = columns_of(payout)
    yield from differences("columns_match", row["id"], {n: row[n] for n in expected}, expected)
    paid_out = PaidOut(
        payout.id,
        payout.state,
        payout.version,
        payout.money.amount,
        payout.money.currency,
        described(_in_order(posted)),
        announcements(announced),
        payout.credit is not None,
        None if entry is None else (entry["amount"], entry["currency"]),
    )
    yield from violations(
        payout.id, paid_out, f"{payout.state}, {payout.money}, version {payout.version}"
    )


def _in_order(rows: Sequence[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: row["position"])


_OF_PAYOUT = postings.c.movement.in_(_OF_PAYOUTS)
_OF_LINE = postings.c.payment_id.is_(None) & ~_OF_PAYOUT & ~postings.c.source.contains(":")
# The lines of one charge or payout come together, and so does all that is compared with them.
_NAME = func.coalesce(lines.c.charge_id, lines.c.source_id, lines.c.id)
_KEY = (lines.c.provider_account + ":" + _NAME).label("key")
_OF_CHARGE = (payments.c.provider_account + ":" + payments.c.provider_charge_id).label("key")
_IN_SUSPENSE = postings.c.movement.in_([Movement.SUSPENSE_IN.value, Movement.SUSPENSE_OUT.value])


async def check_lines(scope: Scope) -> AsyncIterator[Finding]:
    async for rows, listed in _listed(scope):
        for row, line in zip(rows, listed, strict=True):
            scope.checked["settlement_lines"] += 1
            try:
                for finding in _as_recorded(scope, row, line):
                    yield finding
            except UNREADABLE as error:
                yield unreadable(line.id, error)
        for subject in _subjects(rows, listed):
            first = subject if isinstance(subject, Listed) else subject.lines[0]
            for finding in violations(first.id, subject):
                yield finding
    gone = scope.select(postings).where(_OF_LINE, ~names_a_row(postings.c.cause_id, lines))
    async for own in _grouped(scope, gone.order_by(postings.c.cause_id), "cause_id"):
        for finding in violations(own[0]["cause_id"], Withdrawn(described(own))):
            yield finding


def _subjects(rows: Sequence[Row], listed: Sequence[Listed]) -> Iterator[Listed | ListedMovement]:
    """For the lines of one charge or payout. While one is due, all of them may be out of date."""
    if any(row["posting"] == DUE for row in rows):
        return
    movements = defaultdict(list)
    for row, line in zip(rows, listed, strict=True):
        is_alone = not line.booked and row["part_id"] is None and line.kind != "capture"
        movements[line.id if is_alone else (line.kind, row["part_id"])].append(line)
    yield from (ListedMovement(tuple(each)) for each in movements.values())
    yield from listed


def _as_recorded(scope: Scope, row: Row, line: Listed) -> Iterator[Finding]:
    recorded: Counter[tuple[str, str]] = Counter()
    for account, currency, amount in line_in(row).posted if row["posted"] else ():
        recorded.update({(account, currency): -amount, (Account.PROVIDER, currency): amount})
    scope.implied.update({(code, account): each for (account, code), each in recorded.items()})
    if recorded != (posted := balances_of(line.postings)):
        shown = (str({" ".join(k): n for k, n in each.items() if n}) for each in (recorded, posted))
        yield Finding("columns_match", line.id, "posted", *shown)


async def _listed(scope: Scope) -> AsyncIterator[tuple[Sequence[Row], list[Listed]]]:
    itemized = lines.c.is_itemized == 1
    own = scope.select(lines, _KEY, postings).where(itemized, _OF_LINE)
    own = own.join_from(
        postings,
        lines,
        (lines.c.merchant_id == postings.c.merchant_id) & (lines.c.id == postings.c.cause_id),
    )
    is_listed = exists().where(IS_ITS_PAYMENT, itemized)
    booked = scope.select(payments, _OF_CHARGE, postings)
    booked = booked.join_from(payments, postings, of_payment()).where(is_listed)
    own_of, booked_of = (
        Groups(scope.snapshot.stream(query.order_by("key", postings.c.position + 0)), "key")
        for query in (own, booked)
    )
    of_payouts = await _postings_of_payouts(scope)
    with_cases = scope.select(cases, cases.c.subject).where(cases.c.kind == "settlement_mismatch")
    query = scope.select(lines, lines, _KEY, lines.c.id.in_(with_cases).label("has_case"))
    query = query.add_columns(_IS_KNOWN.label("is_known"), fee_differences.c.amount.label("extra"))
    query = query.outerjoin_from(lines, fee_differences, IS_ITS_DIFFERENCE).where(itemized)
    async for rows in _grouped(scope, query.order_by("key", lines.c.id), "key"):
        key = rows[0]["key"]
        posted = await own_of.take(key), await booked_of.take(key), of_payouts.get(key, ())
        yield rows, [_line(row, *posted) for row in rows]


def _line(row: Row, posted: Sequence[Row], booked: Sequence[Row], paid: Sequence[Row]) -> Listed:
    if row["kind"] in OF_PAYOUTS:
        booked = paid
    elif row["kind"] == "capture":
        booked = [each for each in booked if each["cause_id"] == each["payment_id"]]
    else:
        booked = [each for each in booked if each["cause_id"] == row["part_id"]]
    return Listed(
        **{name: row[name] for name in ("id", "kind", "currency", "fee", "net", "verdict")},
        postings=described(each for each in posted if each["cause_id"] == row["id"]),
        booked=described(booked),
        has_case=bool(row["has_case"]),
        is_known=bool(row["is_known"]),
        fee_difference=row["extra"] or 0,
    )


async def _postings_of_payouts(scope: Scope) -> dict[str, list[Row]]:
    """By their lines' key, for those that stand."""
    names = {}
    async for row in scope.rows(payouts, payouts.c.state != "withdrawn"):
        with suppress(*UNREADABLE):  # `check_payouts` reports it
            name = decode_record(row["record"], Payout).provider_payout_id
            names[row["id"]] = f"{row['provider_account']}:{name}"
    found = defaultdict(list)
    for row in _in_order([row async for row in scope.rows(postings, _OF_PAYOUT)]):
        found[names.get(row["cause_id"], "")].append(row)
    return found


def _is_known() -> ColumnElement[bool]:
    """Asked only where it could be wrong, since it takes several probes."""

    def has(column: Column[str], name: Column[str], *conditions: Any) -> ColumnElement[bool]:
        same = column.table.c.merchant_id == lines.c.merchant_id, column == name
        if column.table is not payments:
            conditions = is_payment_of(column.table), *conditions
        is_there = payments.c.provider_account == lines.c.provider_account
        return exists().where(*same, is_there, *conditions)

    is_paid = lines.c.kind == "capture", payments.c.amount_captured > 0
    is_known = or_(
        has(payments.c.provider_charge_id, lines.c.charge_id, *is_paid),
        has(payments.c.settlement_id, lines.c.charge_id, *is_paid),
        has(
            refunds.c.provider_id, lines.c.source_id, refunds.c.state.in_(["succeeded", "returned"])
        ),
        has(disputes.c.provider_id, lines.c.source_id, disputes.c.state.in_(["open", "lost"])),
    )
    return case((lines.c.verdict.in_(["external", "unknown_to_us"]), is_known), else_=false())


_IS_KNOWN = _is_known()


async def check_accounts(scope: Scope) -> AsyncIterator[Finding]:
    """Each posting is at the provider account of its payment, line or payout.

    A payment's money in suspense is wherever the stray charge was.
    """
    for table, link, which in (
        (payments, postings.c.payment_id, ~_IN_SUSPENSE & ~IS_POOLED),
        (lines, postings.c.cause_id, _OF_LINE),
        (payouts, postings.c.cause_id, _OF_PAYOUT),
    ):
        at, expected = postings.c.provider_account, table.c.provider_account
        is_its = (table.c.merchant_id == postings.c.merchant_id) & (table.c.id == link)
        query = scope.select(postings, link, postings.c.position, at, expected.label("expected"))
        query = query.join_from(postings, table, is_its).where(which, at.is_distinct_from(expected))
        async for row in scope.snapshot.stream(query):
            yield Finding("posted_at_its_account", row[0], f"pst_{row[1]}", row[2], row[3])


async def _grouped(scope: Scope, query: Select[Any], by: str) -> AsyncIterator[list[Row]]:
    group: list[Row] = []
    async for row in scope.snapshot.stream(query):
        if group and row[by] != group[0][by]:
            yield group
            group = []
        group.append(row)
    if group:
        yield group
