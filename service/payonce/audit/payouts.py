"""Payouts against the spec, and posted fees and reserves against the provider's lines."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence

from msgspec import Struct

from payonce.audit.findings import Finding, differences
from payonce.audit.payments import UNREADABLE
from payonce.audit.scope import Scope
from payonce.codec import decode
from payonce.database.port import Row
from payonce.store.payouts import columns_of
from payonce.store.settlement_lines import DONE
from payonce.store.tables import bank_entries, events, payouts, postings, settlement_lines
from payonce_model.ledger import Account, Movement
from payonce_model.payouts import Payout
from payonce_spec.invariants import broken_by
from payonce_spec.invariants.books import Announcement, Posting
from payonce_spec.invariants.payouts import PaidOut

_OF_PAYOUTS = (Movement.PAYOUT.value, Movement.PAYOUT_RETURNED.value)
_CHARGED = (Account.FEES.value, Account.RESERVE.value)


class _Announced(Struct):
    state: str


async def check(scope: Scope) -> AsyncIterator[Finding]:
    for findings in (_payouts(scope), _lines(scope)):
        async for finding in findings:
            yield finding


async def _payouts(scope: Scope) -> AsyncIterator[Finding]:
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
            yield Finding("readable", row["id"], "its record", str(error), "well-formed data")
    for payout_id in {*posted, *announced}:
        yield Finding("no_orphans", payout_id, "its row", None, "a payout")


def _payout(
    row: Row, posted: Sequence[Row], announced: Sequence[Row], entry: Row | None
) -> Iterator[Finding]:
    payout = decode(row["record"], Payout)
    expected = columns_of(payout)
    yield from differences("columns_match", row["id"], {n: row[n] for n in expected}, expected)
    described = PaidOut(
        payout.id,
        payout.state,
        payout.version,
        payout.money.amount,
        payout.money.currency,
        tuple(
            Posting(each["source"], each["destination"], each["amount"], each["currency"])
            for each in _in_order(posted)
        ),
        tuple(
            Announcement(payout.id, each["version"], decode(each["data"], _Announced).state)
            for each in _in_order(announced)
        ),
        payout.credit is not None,
        None if entry is None else (entry["amount"], entry["currency"]),
    )
    for invariant in broken_by(described):
        shown = f"{payout.state}, {payout.money}, version {payout.version}"
        yield Finding(invariant.name, payout.id, "invariant", shown, invariant.statement)


def _in_order(rows: Sequence[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: row["position"])


async def _lines(scope: Scope) -> AsyncIterator[Finding]:
    implied: Counter[tuple[str, str, str]] = Counter()
    posted: Counter[tuple[str, str, str]] = Counter()
    async for line in scope.rows(settlement_lines, settlement_lines.c.posting == DONE):
        fee = -line["net"] if line["kind"] == "fee" else line["fee"]
        held = -line["net"] - fee if line["kind"] == "reserve" else 0
        for account, amount in zip(_CHARGED, (fee, held), strict=True):
            implied[line["id"], line["currency"], account] += amount
            scope.implied[line["currency"], account] += amount
    async for line in scope.rows(settlement_lines, settlement_lines.c.fee_difference.is_not(None)):
        implied[line["id"], line["currency"], Account.FEES.value] += line["fee_difference"]
        scope.implied[line["currency"], Account.FEES.value] += line["fee_difference"]
    async for row in scope.rows(postings, postings.c.payment_id.is_(None)):
        for account, sign in ((row["destination"], 1), (row["source"], -1)):
            if account in _CHARGED:
                posted[row["cause_id"], row["currency"], account] += sign * row["amount"]
    for key in sorted({*implied, *posted}):
        if posted[key] != implied[key]:
            about = f"{key[2]} in {key[1]}"
            yield Finding("lines_are_posted_once", key[0], about, posted[key], implied[key])
