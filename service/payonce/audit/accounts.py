"""One provider account's part of an audit."""

from collections import Counter
from contextlib import suppress

from payonce.books.audit import STATED_BALANCE
from payonce.db.schema import payments, payouts, settlement_lines
from payonce.kernel.audit import UNREADABLE, Finding, Scope
from payonce.kernel.stores import decode_record
from payonce.payments.audit import implied_by
from payonce.payments.ledger import Totals
from payonce.settlement.line_stores import line_in
from payonce_model.core.ledger import Account
from payonce_model.payments.records import Payment


async def account_of(scope: Scope, finding: Finding) -> str | None:
    """None unless it is about a payment, a line, a payout or a stated balance."""
    if finding.check == STATED_BALANCE:
        return finding.object_id
    for table in (payments, settlement_lines, payouts):
        if rows := [row async for row in scope.rows(table, table.c.id == finding.object_id)]:
            return str(rows[0]["provider_account"])
    return None


async def implied_at(scope: Scope, account: str) -> Totals:
    """What the records say of the figures in the account's equation."""
    implied: Totals = Counter()
    may_hold = payments.c.record.contains('"suspense":[{', autoescape=True)
    async for row in scope.rows(payments, (payments.c.provider_account == account) | may_hold):
        with suppress(*UNREADABLE):  # the checks report it
            payment = decode_record(row["record"], Payment)
            own = payment.account.name
            if own == account:
                implied.update({k: n for k, n in implied_by(payment).items() if k[1] != "suspense"})
            # A stray charge may be at another account than its payment.
            for held in payment.suspense:
                if (held.account or own) == account:
                    implied[held.currency, Account.SUSPENSE] += held.received - held.returned
    lines = settlement_lines.c
    async for row in scope.rows(
        settlement_lines, lines.provider_account == account, lines.posted.is_not(None)
    ):
        with suppress(*UNREADABLE):
            for name, currency, amount in line_in(row).posted:
                implied[currency, name] -= amount
    return implied
