"""The provider's lines against the spec: the fees and reserves that no payment posted."""

from collections.abc import AsyncIterator

from sqlalchemy import func

from payonce.audit.findings import Finding, violations
from payonce.audit.postings import described, posting_id
from payonce.audit.scope import Groups, Scope, names_a_row
from payonce.database.port import Row
from payonce.store.fees import IS_ITS_DIFFERENCE
from payonce.store.settlement_lines import DONE
from payonce.store.settlements import IS_ITS_PAYMENT, of_payment
from payonce.store.tables import fee_differences as differences
from payonce.store.tables import payments, postings
from payonce.store.tables import settlement_lines as lines
from payonce_model.ledger import Account
from payonce_spec.invariants.lines import Difference, Listed, charges_implied

_CHARGED = (Account.FEES.value, Account.RESERVE.value)
_IS_CHARGE = postings.c.payment_id.is_(None) & (
    postings.c.source.in_(_CHARGED) | postings.c.destination.in_(_CHARGED)
)


async def check(scope: Scope) -> AsyncIterator[Finding]:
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
        scope.select(differences, differences.c.id, postings)
        .join_from(differences, lines, IS_ITS_DIFFERENCE)
        .join(payments, IS_ITS_PAYMENT)
        .join(postings, of_payment() & is_of_its_cause)
        .order_by(differences.c.id, postings.c.position)
    )
    query = (
        scope.select(lines, lines, *differences.c["amount", "line_fee"])
        .add_columns(differences.c.currency.label("posted_in"))
        .outerjoin_from(lines, differences, IS_ITS_DIFFERENCE)
        .where((lines.c.posting == DONE) | differences.c.id.is_not(None) | lines.c.id.in_(causes))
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
