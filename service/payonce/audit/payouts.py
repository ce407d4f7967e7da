"""Each payout against the spec, with its postings, its events and its bank entry."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence

from payonce.audit.findings import UNREADABLE, Finding, differences, unreadable, violations
from payonce.audit.payments import announcements
from payonce.audit.postings import described
from payonce.audit.scope import Scope
from payonce.codec import decode
from payonce.database.port import Row
from payonce.store.payouts import columns_of
from payonce.store.tables import bank_entries, events, payouts, postings
from payonce_model.ledger import Movement
from payonce_model.payouts import Payout
from payonce_spec.invariants.payouts import PaidOut

_OF_PAYOUTS = (Movement.PAYOUT.value, Movement.PAYOUT_RETURNED.value)


async def check(scope: Scope) -> AsyncIterator[Finding]:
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
