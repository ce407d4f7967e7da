"""Exceptions as cases: raised once, in plain words, and closed when a later run explains them."""

from collections.abc import AsyncIterator, Collection, Sequence

from sqlalchemy import ColumnElement

from payonce.cases import queries as case_queries
from payonce.cases.queries import Raised, open_after, raise_once
from payonce.codec import to_text
from payonce.db.port import Database, Row
from payonce.settlement.missing import is_listed_now
from payonce.settlement.results import EXCEPTIONS_AT_ONCE, Discrepancy, MovementView, Run
from payonce.settlement.worksheet import Worksheet
from payonce_model.core.cases import CaseKind
from payonce_model.core.money import Money
from payonce_model.core.records import derived_id
from payonce_model.core.time import Instant
from payonce_model.settlement.matching import CAPTURES, Verdict

_NOUNS = {
    "capture": "charge",
    "refunded_capture": "refunded charge",
    "refund_return": "returned refund",
    "payout_return": "returned payout",
    "adjustment": "balance adjustment",
    "unknown": "line",
}
_SENTENCES = {
    Verdict.AMOUNT_MISMATCH: "The provider lists {listed}, but {payment} has {our_money}.",
    Verdict.CURRENCY_MISMATCH: "The provider lists {listed}, but {payment} has {our_money}.",
    Verdict.STATUS_MISMATCH: "The provider lists {listed}, but for {payment} "
    "we have it as {state}.",
    Verdict.UNKNOWN_TO_US: "The provider lists {listed}, and we have no record of it.",
    Verdict.DUPLICATE: "The provider lists {listed} more than once.",
    Verdict.ID_MISMATCH: "The provider lists {listed} for {named}, "
    "but {payment} has charge {our_id}.",
    Verdict.DOES_NOT_ADD_UP: "The provider lists {listed} whose gross, fees and net do not add up.",
    Verdict.UNKNOWN_TYPE: "The provider lists {listed} of a type that we do not know: {type}.",
    Verdict.MISSING_AT_PROVIDER: "No file from the provider lists the {missing} of {our_money} "
    "for {payment}.",
    Verdict.PAYOUT_UNEXPLAINED: "Payout {id} is for {money}, but its lines come to {our_money}.",
    Verdict.BANK_MISMATCH: "Payout {id} is for {money}, but the bank's entries for it come to "
    "{our_money}.",
    Verdict.PAYOUT_RETURNED: "Payout {id}, for {money}, was returned to the provider.",
    Verdict.BATCH_DOES_NOT_CLOSE: "The lines of batch {id} should come to zero, but leave {money}.",
}
_SECOND_CHARGE = (
    "The customer may have paid twice. The provider lists {listed} for {payment}, "
    "which already has charge {our_id}."
)
_POSTED_OTHERWISE = "The provider lists {listed}, which differs from what it listed before."
_BACKWARDS = " The money went the wrong way."
_NOTHING = MovementView(None, None, 0, "", "")


def summary(found: Discrepancy, run: Run) -> str:
    place = f"at line {found.line} of {found.file or 'the upload'}, " if found.line else ""
    return f"{_sentence(found).format(**_facts(found))} Found {place}in {run.id}."


def _sentence(found: Discrepancy) -> str:
    ours, theirs, sentence = found.ours, found.theirs, _SENTENCES[found.kind]
    if found.kind is Verdict.AMOUNT_MISMATCH:
        if ours is None:
            return _POSTED_OTHERWISE
        return sentence + (_BACKWARDS if theirs and theirs.amount < 0 else "")
    is_other_charge = ours and found.line_kind == "capture" and found.charge_id != ours.charge_id
    return _SECOND_CHARGE if found.kind is Verdict.DUPLICATE and is_other_charge else sentence


def _facts(found: Discrepancy) -> dict[str, object]:
    ours, theirs = found.ours or _NOTHING, found.theirs or _NOTHING
    money, our_money = (
        side.currency and Money(side.amount, side.currency) for side in (theirs, ours)
    )
    provider_id = found.source_id or theirs.charge_id or found.subject
    # A refund or chargeback is missing under its kind and our id for it.
    part, _, part_id = found.subject.partition(":")
    return {
        "listed": f"a {_noun(found.line_kind or 'unknown')} of {money} ({provider_id})",
        "missing": _noun(part if part_id else "capture"),
        "payment": f"payment {ours.payment_id}",
        "named": f"payment {theirs.payment_id or ours.payment_id}",
        "state": ours.status.replace("_", " "),
        "type": theirs.status,
        "id": provider_id,
        "our_id": ours.charge_id,
        "money": money,
        "our_money": our_money,
    }


def _noun(kind: str) -> str:
    return _NOUNS.get(kind, kind.replace("_", " "))


_CASE_KINDS = {
    Verdict.MISSING_AT_PROVIDER: CaseKind.MISSING_AT_PROVIDER,
    Verdict.PAYOUT_UNEXPLAINED: CaseKind.PAYOUT_MISMATCH,
    Verdict.PAYOUT_RETURNED: CaseKind.PAYOUT_MISMATCH,
    Verdict.BANK_MISMATCH: CaseKind.PAYOUT_MISMATCH,
    Verdict.BATCH_DOES_NOT_CLOSE: CaseKind.PAYOUT_MISMATCH,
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
    await raise_once(database, merchant_id, raised, now)


def _unexplained_charge(found: Discrepancy) -> tuple[str | None, int | None]:
    """The money of a charge that no payment accounts for exactly once."""
    if found.theirs is None or found.line_kind not in CAPTURES:
        return None, None
    is_captured = found.ours is not None and found.ours.amount > 0
    if is_captured and found.kind in (Verdict.STATUS_MISMATCH, Verdict.DOES_NOT_ADD_UP):
        return None, None
    return found.theirs.currency, found.theirs.amount


async def close_explained(
    sheet: Worksheet, database: Database, merchant_id: str, now: Instant
) -> None:
    async def close(rows: Sequence[Row]) -> None:
        await case_queries.close_explained(database, merchant_id, [row["id"] for row in rows], now)

    async for rows in _open(database, merchant_id, CaseKind.SETTLEMENT_MISMATCH):
        subjects = to_text([row["subject"] for row in rows])
        sound = {row[0] for row in await sheet.query(_SOUND_NOW, subjects)}
        await close([row for row in rows if row["subject"] in sound])
    is_listed = is_listed_now()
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
        await case_queries.close_explained(database, merchant_id, past, now)


async def _open(
    database: Database, merchant_id: str, kind: CaseKind, *conditions: ColumnElement[bool]
) -> AsyncIterator[Sequence[Row]]:
    position = 0
    while rows := await open_after(
        database, merchant_id, kind, position, EXCEPTIONS_AT_ONCE, *conditions
    ):
        yield rows
        position = rows[-1]["position"]
