"""Asking the provider about the payments that a run's lines disagree with.

Most such lines tell of something whose webhook was lost. Once the payment has heard of it, the line
matches, and no person is needed.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeAlias

from sqlalchemy import bindparam, select

from payonce.db.bulk import Given
from payonce.db.port import Database, Statement
from payonce.db.schema import payments
from payonce.kernel.execute import CommandContext, Kernel
from payonce.kernel.merchants import Merchant
from payonce.settlement.worksheet import Worksheet
from payonce_model.core.time import MINUTE
from payonce_model.lifecycles.recovery import CATCHING_UP
from payonce_model.payments.decide import decide
from payonce_model.payments.inputs import Sync

AT_ONCE = 8
# A provider that hangs must not hold the run. What is left over gets its case, and the next run.
TIME_ALLOWED = 2 * MINUTE

LookUp: TypeAlias = Callable[[Sequence[str]], Awaitable[None]]

# A line that matched nothing may still name our charge, as that of a refund that we missed does.
_DISAGREEING = """SELECT DISTINCT coalesce(m.payment_id, l.payment_id, ''),
    coalesce(l.charge_id, ''), coalesce(l.settlement_charge_id, l.charge_id, '')
    FROM exceptions e CROSS JOIN lines l USING (line) LEFT JOIN matches m ON m.line = e.line
    WHERE e.kind IN ('status_mismatch', 'amount_mismatch', 'unknown_to_us')"""
_given = Given()
_NAMED = [
    Statement(
        select(payments.c.id)
        .join_from(_given.table, payments, payments.c[name] == _given.text(place))
        .where(payments.c.merchant_id == bindparam("merchant"), _given.by_key())
    )
    for place, name in enumerate(("id", "provider_charge_id", "settlement_id"))
]


async def disagreeing_payments(sheet: Worksheet, database: Database, merchant_id: str) -> list[str]:
    """Once the lines have been judged."""
    found: set[str] = set()
    async for batch in sheet.batches(_DISAGREEING):
        values = Given.values(batch) | {"merchant": merchant_id}
        for query in _NAMED:
            found.update(row[0] for row in await database.query(query, values))
    return sorted(found)


def looking_up(kernel: Kernel, merchant: Merchant) -> LookUp:
    async def look_up(payment_ids: Sequence[str]) -> None:
        waiting, give_up_at = iter(payment_ids), kernel.clock() + TIME_ALLOWED

        def may_go_on() -> bool:
            # A payment that is looked up also does what it is due to, which a restore forbids.
            is_trusted = merchant.gate.is_open and merchant.gate.recovery.state is not CATCHING_UP
            return is_trusted and kernel.clock() < give_up_at

        async def work() -> None:
            while may_go_on() and (payment_id := next(waiting, None)):
                context = CommandContext(merchant, "reconciliation")
                await kernel.execute(context, partial(decide, id=payment_id, input=Sync()))

        for error in await asyncio.gather(
            *(work() for _ in range(AT_ONCE)), return_exceptions=True
        ):
            if error:
                raise error

    return look_up
