"""Bringing the payments that a run's lines disagree with up to date.

Most such lines tell of something whose webhook was lost. Once the payment has heard of it, the line
matches, and no person is needed. A provider that can be looked up is asked. At any other, the line
itself is the evidence.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from sqlalchemy import bindparam, select

from payonce.db.bulk import Given
from payonce.db.port import Database, Statement
from payonce.db.schema import payments
from payonce.kernel.execute import CommandContext, Decision, Kernel
from payonce.kernel.merchants import Merchant
from payonce.settlement.matching import ask_about
from payonce.settlement.worksheet import CHARGE, NAMED_PAYMENT, Worksheet
from payonce_model.core.money import Money
from payonce_model.core.time import MINUTE
from payonce_model.lifecycles.recovery import CATCHING_UP
from payonce_model.payments.decide import decide
from payonce_model.payments.inputs import Sync
from payonce_model.settlement.evidence import LineSeen, hear_line
from payonce_model.settlement.matching import OUTGOING

AT_ONCE = 8
# A provider that hangs must not hold the run. What is left over gets its case, and the next run.
TIME_ALLOWED = 2 * MINUTE

# A line that matched nothing may still name our charge, as that of a refund that we missed does.
_NAMING = f"""SELECT e.line, coalesce(m.payment_id, {NAMED_PAYMENT}, ''),
    coalesce(l.charge_id, ''), coalesce(l.settlement_charge_id, l.charge_id, '')
    FROM exceptions e CROSS JOIN lines l USING (line) LEFT JOIN matches m ON m.line = e.line
    WHERE e.kind IN ('status_mismatch', 'amount_mismatch', 'unknown_to_us', 'pending')"""
_given = Given()
# In order of trust.
_NAMED = [
    Statement(
        select(_given.number(0), payments.c.id)
        .join_from(_given.table, payments, payments.c[name] == _given.text(place))
        .where(payments.c.merchant_id == bindparam("merchant"), _given.by_key())
        .where(payments.c.provider_account == bindparam("account"))
    )
    for name, place in (("provider_charge_id", 2), ("settlement_id", 3), ("id", 1))
]
_TO_LOOK_UP = """SELECT DISTINCT payment_id FROM disagreeing JOIN exceptions USING (line)
    WHERE kind <> 'pending' ORDER BY 1"""
# A line is no evidence if its own figures disagree, or if its money went the wrong way. A capture
# comes before its refunds, and money goes out before it comes back.
_EVIDENCE = f"""SELECT d.payment_id, l.kind, coalesce(amount, abs(gross)),
    coalesce(amount_currency, currency), {CHARGE}, source_id, reference, earliest_at,
    lower(type) = 'secondchargeback'
    FROM disagreeing d JOIN exceptions e USING (line) JOIN itemized l USING (line)
    WHERE e.kind <> 'amount_mismatch' AND adds_up AND {CHARGE} NOT NULL
        AND iif(l.kind IN {OUTGOING}, gross < 0, gross > 0)
    ORDER BY l.kind <> 'capture', earliest_at, gross > 0, line"""


@dataclass(frozen=True, slots=True)
class Disagreements:
    """The lines of a judged worksheet that say more than their payments have heard."""

    sheet: Worksheet
    # False while a person has yet to confirm that the files are the merchant's.
    is_trusted: bool

    async def payment_ids(self) -> list[str]:
        return [row[0] for row in await self.sheet.query(_TO_LOOK_UP)]

    async def movements(self) -> AsyncIterator[tuple[str, LineSeen]]:
        async for batch in self.sheet.batches(_EVIDENCE):
            for payment_id, kind, amount, code, *rest in zip(*batch, strict=True):
                yield payment_id, LineSeen(kind, Money(amount, code), *rest)


# Returns whether a payment may have changed.
LookUp: TypeAlias = Callable[[Disagreements], Awaitable[bool]]


async def find_disagreements(sheet: Worksheet, database: Database, merchant_id: str) -> bool:
    """Once the lines have been judged. Returns whether there are any."""
    await sheet.query("DELETE FROM disagreeing")
    async for batch in sheet.batches(_NAMING):
        for query in _NAMED:
            rows = await ask_about(sheet, database, merchant_id, query, batch)
            await sheet.add_rows("disagreeing", rows)
    return bool(await sheet.count("disagreeing"))


def looking_up(kernel: Kernel, merchant: Merchant) -> LookUp:
    """At whichever of the merchant's accounts the run turns out to be of."""

    async def look_up(found: Disagreements) -> bool:
        # A command's settings may lack the account.
        if (at := merchant.accounts.get(found.sheet.account)) is None:
            return False
        if at.policy.traits.can_look_up:
            return await _ask(kernel, at, await found.payment_ids())
        return found.is_trusted and await _believe(kernel, at, found)

    return look_up


def _may_decide(merchant: Merchant) -> bool:
    """A payment that hears news also does what it is due to, which a restore forbids."""
    return merchant.gate.is_open and merchant.gate.recovery.state is not CATCHING_UP


async def _execute(kernel: Kernel, merchant: Merchant, decision: Decision[object]) -> None:
    await kernel.execute(CommandContext(merchant, "reconciliation"), decision)


async def _believe(kernel: Kernel, merchant: Merchant, found: Disagreements) -> bool:
    has_heard = False
    async for payment_id, told in found.movements():
        if not _may_decide(merchant):
            break
        await _execute(kernel, merchant, partial(hear_line, payment_id=payment_id, told=told))
        has_heard = True
    return has_heard


async def _ask(kernel: Kernel, merchant: Merchant, payment_ids: Sequence[str]) -> bool:
    waiting, give_up_at = iter(payment_ids), kernel.clock() + TIME_ALLOWED

    async def work() -> None:
        for payment_id in waiting:
            if not _may_decide(merchant) or kernel.clock() >= give_up_at:
                return
            await _execute(kernel, merchant, partial(decide, id=payment_id, input=Sync()))

    for error in await asyncio.gather(*(work() for _ in range(AT_ONCE)), return_exceptions=True):
        if error:
            raise error
    return bool(payment_ids)
