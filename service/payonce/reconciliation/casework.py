"""Exceptions as cases: raised once, and closed when a later run explains them."""

from collections.abc import AsyncIterator, Collection, Sequence

from sqlalchemy import ColumnElement

from payonce.codec import to_text
from payonce.database.port import Database, Row
from payonce.reconciliation.results import FOUND_AT_ONCE, Discrepancy, Kind, Run
from payonce.reconciliation.wording import summary
from payonce.reconciliation.worksheet import Worksheet
from payonce.store import cases, settlements, unlisted
from payonce.store.cases import Raised
from payonce_model.effects import CaseKind
from payonce_model.identifiers import derived_id
from payonce_model.instants import Instant

_CASE_KINDS = {
    Kind.MISSING_AT_PROVIDER: CaseKind.MISSING_AT_PROVIDER,
    Kind.PAYOUT_UNEXPLAINED: CaseKind.PAYOUT_MISMATCH,
    Kind.PAYOUT_RETURNED: CaseKind.PAYOUT_MISMATCH,
    Kind.BANK_MISMATCH: CaseKind.PAYOUT_MISMATCH,
    Kind.BATCH_DOES_NOT_CLOSE: CaseKind.PAYOUT_MISMATCH,
}
_SOUND_NOW = """SELECT id FROM lines LEFT JOIN exceptions e USING (line)
    WHERE id IN (SELECT value FROM json_each(?)) GROUP BY id HAVING count(e.line) = 0"""


async def raise_cases(
    database: Database, merchant_id: str, run: Run, found: Sequence[Discrepancy], now: Instant
) -> None:
    raised = []
    for each in found:
        # Other money is another matter, even where a person has resolved the first.
        money = [side and (side.amount, side.currency) for side in (each.ours, each.theirs)]
        each.case_id = derived_id("case", merchant_id, each.kind, each.subject, money)
        kind = _CASE_KINDS.get(each.kind, CaseKind.SETTLEMENT_MISMATCH)
        about = each.subject, each.ours.payment_id if each.ours else None, summary(each, run)
        provider_id = each.source_id or each.charge_id if each.line_kind else None
        raised.append(Raised(each.case_id, kind, *about, provider_id, *_unexplained_charge(each)))
        run.add(each)
    await cases.raise_once(database, merchant_id, raised, now)


def _unexplained_charge(found: Discrepancy) -> tuple[str | None, int | None]:
    """The money of a charge that no payment accounts for exactly once."""
    if found.theirs is None or found.line_kind not in settlements.CAPTURES:
        return None, None
    is_captured = found.ours is not None and found.ours.amount > 0
    if is_captured and found.kind in (Kind.STATUS_MISMATCH, Kind.DOES_NOT_ADD_UP):
        return None, None
    return found.theirs.currency, found.theirs.amount


async def close_explained(
    sheet: Worksheet, database: Database, merchant_id: str, now: Instant
) -> None:
    async def close(rows: Sequence[Row]) -> None:
        await cases.close_explained(database, merchant_id, [row["id"] for row in rows], now)

    async for rows in _open(database, merchant_id, CaseKind.SETTLEMENT_MISMATCH):
        subjects = to_text([row["subject"] for row in rows])
        sound = {row[0] for row in await sheet.query(_SOUND_NOW, subjects)}
        await close([row for row in rows if row["subject"] in sound])
    is_listed = unlisted.is_listed_now()
    async for rows in _open(database, merchant_id, CaseKind.MISSING_AT_PROVIDER, is_listed):
        await close(rows)


async def review_payouts(
    database: Database,
    merchant_id: str,
    run: Run,
    reviewed: Collection[str],
    found: Sequence[Discrepancy],
    now: Instant,
) -> None:
    """`reviewed` names the payouts and batches of which `found` holds all that is wrong."""
    await raise_cases(database, merchant_id, run, found, now)
    standing = {each.case_id for each in found}
    async for rows in _open(database, merchant_id, CaseKind.PAYOUT_MISMATCH):
        past = [r["id"] for r in rows if r["subject"] in reviewed and r["id"] not in standing]
        await cases.close_explained(database, merchant_id, past, now)


async def _open(
    database: Database, merchant_id: str, kind: CaseKind, *conditions: ColumnElement[bool]
) -> AsyncIterator[Sequence[Row]]:
    position = 0
    while rows := await cases.open_after(
        database, merchant_id, kind, position, FOUND_AT_ONCE, *conditions
    ):
        yield rows
        position = rows[-1]["position"]
