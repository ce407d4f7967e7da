"""Exceptions as cases: raised once, in plain words, and closed when a later run explains them."""

import re
from collections.abc import AsyncIterator, Collection, Sequence

from sqlalchemy import ColumnElement, exists, select

from payonce.codec import to_text
from payonce.db.paging import matching
from payonce.db.port import Database, Row
from payonce.db.schema import cases
from payonce.db.schema import settlement_lines as lines
from payonce.kernel.execute import CommandContext, Kernel
from payonce.settlement import history
from payonce.settlement.missing import is_listed_now
from payonce.settlement.posting import RECONCILIATION
from payonce.settlement.results import EXCEPTIONS_AT_ONCE, Discrepancy, MovementView, Run
from payonce.settlement.worksheet import Worksheet
from payonce_model.core.cases import EXPLAINED, OF_RECONCILIATION, WITHDRAWN, Case, CaseKind
from payonce_model.core.draft import Draft
from payonce_model.core.money import Money
from payonce_model.settlement.matching import CAPTURES, SOUND, Verdict, case_id

_NOUNS = {
    "capture": "charge",
    "refunded_capture": "refunded charge",
    "capture_failure": "failed bank debit",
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
    Verdict.UNREADABLE: "The provider lists line {subject}, {type}. payonce cannot hold that "
    "amount exactly, so it is not in the books.",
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


def raised_by(kind: CaseKind, text: str) -> str | None:
    """The id of the run with which a case's summary ends."""
    named = re.search(r" in (run_\w+)\.$", text)
    return named[1] if named and kind in OF_RECONCILIATION else None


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
        "subject": found.subject,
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
_SOUND_NOW = f"""SELECT id FROM lines LEFT JOIN exceptions e USING (line)
    WHERE id IN (SELECT value FROM json_each(?)) GROUP BY id
    HAVING min(coalesce(e.kind, 'matched') IN {(*map(str, SOUND),)})"""
_DISAGREES = exists().where(
    lines.c.merchant_id == cases.c.merchant_id,
    lines.c.id == cases.c.subject,
    lines.c.is_itemized == 1,
    lines.c.verdict.not_in([*map(str, SOUND)]),
)


async def raise_cases(
    kernel: Kernel, merchant_id: str, run: Run, found: Sequence[Discrepancy]
) -> None:
    raised: dict[str, Case] = {}
    for each in found:
        money = (Money(s.amount, s.currency) if s else None for s in (each.ours, each.theirs))
        each.case_id = case_id(merchant_id, each.kind, each.subject, *money)
        kind = _CASE_KINDS.get(each.kind, CaseKind.SETTLEMENT_MISMATCH)
        about = each.subject, summary(each, run), each.ours.payment_id if each.ours else None
        provider_id = each.source_id or each.charge_id if each.line_kind else None
        raised[each.case_id] = Case(
            each.case_id, kind, *about, provider_id, *_unexplained_charge(each)
        )
        run.add(each)
    context = CommandContext(merchant_id, RECONCILIATION)
    await kernel.execute(context, lambda draft: draft.cases.extend(raised.values()))


def _unexplained_charge(found: Discrepancy) -> tuple[str | None, int | None]:
    """The money of a charge that no payment accounts for exactly once."""
    if found.theirs is None or found.line_kind not in CAPTURES:
        return None, None
    is_captured = found.ours is not None and found.ours.amount > 0
    if is_captured and found.kind in (Verdict.STATUS_MISMATCH, Verdict.DOES_NOT_ADD_UP):
        return None, None
    return found.theirs.currency, found.theirs.amount


async def close_explained(sheet: Worksheet, kernel: Kernel, merchant_id: str) -> None:
    database = kernel.database
    async for rows in _open(database, merchant_id, CaseKind.SETTLEMENT_MISMATCH, ~_DISAGREES):
        subjects = to_text([row["subject"] for row in rows])
        sound = {row[0] for row in await sheet.query(_SOUND_NOW, subjects)}
        await _close(kernel, merchant_id, [row for row in rows if row["subject"] in sound])
    async for rows in _open(database, merchant_id, CaseKind.MISSING_AT_PROVIDER, is_listed_now()):
        await _close(kernel, merchant_id, rows)


async def close_withdrawn(kernel: Kernel, context: CommandContext, run: Run) -> None:
    """Those that the run raised or listed, unless a standing run lists them or their line."""
    ours, listed = (kernel.database, context.merchant_id), {each.case_id for each in run.exceptions}
    going = {
        row["id"]: row
        for kind in (CaseKind.SETTLEMENT_MISMATCH, CaseKind.MISSING_AT_PROVIDER)
        async for rows in _open(*ours, kind, ~_DISAGREES)
        for row in rows
        if row["id"] in listed or row["summary"].endswith(f" {run.id}.")
    }
    if going:
        async for standing in history.standing_case_ids(*ours):
            going.pop(standing, None)
    rows = list(going.values())
    for first in range(0, len(rows), EXCEPTIONS_AT_ONCE):
        await _close(
            kernel, context.merchant_id, rows[first : first + EXCEPTIONS_AT_ONCE], WITHDRAWN
        )


async def review_payouts(
    kernel: Kernel,
    merchant_id: str,
    run: Run,
    reviewed: Collection[str],
    found: Sequence[Discrepancy],
    note: str = EXPLAINED,
) -> None:
    """`reviewed` names the payouts and batches of which `found` holds all that is wrong."""
    await raise_cases(kernel, merchant_id, run, found)
    standing = {each.case_id for each in found}
    async for rows in _open(kernel.database, merchant_id, CaseKind.PAYOUT_MISMATCH):
        past = [r for r in rows if r["subject"] in reviewed and r["id"] not in standing]
        await _close(kernel, merchant_id, past, note)


async def cases_about(database: Database, merchant_id: str, subjects: Collection[str]) -> list[Row]:
    """Open or resolved, oldest first."""
    query = select(cases).where(cases.c.merchant_id == merchant_id, cases.c.subject.in_(subjects))
    return sorted(await database.query(query), key=lambda row: row["position"])


async def open_subjects(database: Database, merchant_id: str, kind: CaseKind) -> set[str]:
    return {row["subject"] async for rows in _open(database, merchant_id, kind) for row in rows}


async def _close(
    kernel: Kernel, merchant_id: str, explained: Sequence[Row], note: str = EXPLAINED
) -> None:
    def close(draft: Draft) -> None:
        for row in explained:
            draft.close_case(row["id"], note)

    await kernel.execute(CommandContext(merchant_id, RECONCILIATION), close)


async def _open(
    database: Database, merchant_id: str, kind: CaseKind, *conditions: ColumnElement[bool]
) -> AsyncIterator[Sequence[Row]]:
    is_open = matching(cases, merchant_id=merchant_id, state="open", kind=kind.value)
    query = select(*cases.c["id", "subject", "summary", "position"]).where(*is_open, *conditions)
    query, position = query.order_by(cases.c.position).limit(EXCEPTIONS_AT_ONCE), 0
    while rows := await database.query(query.where(cases.c.position > position)):
        yield rows
        position = rows[-1]["position"]
