"""Which day a case belongs to: that of the money that it is about, or else of its opening."""

from sqlalchemy import ColumnElement, Subquery, and_, case, func, or_, select

from payonce.books.figures import causes_in
from payonce.db.paging import matching
from payonce.db.schema import cases, payments, payouts, postings
from payonce.db.schema import settlement_lines as lines
from payonce.periods import Period
from payonce.settlement.queries import REVERSAL_LINE_FOR, named_by_case, of_payment, within
from payonce_model.core.cases import CaseKind
from payonce_model.core.ledger import Movement

_LINE_AT = func.coalesce(
    named_by_case(lines.c.occurred_at, cases.c.subject),
    named_by_case(payments.c.created_at, cases.c.payment_id),
)
# A missing capture's subject is its payment. Any other is a kind of line, and our id.
_IS_THE_MISSING = or_(
    (postings.c.movement == Movement.CAPTURE.value) & (cases.c.subject == cases.c.payment_id),
    cases.c.subject
    == case(REVERSAL_LINE_FOR, value=postings.c.movement) + ":" + postings.c.cause_id,
)
_MISSING_AT = (
    select(func.min(postings.c.occurred_at))
    .where(of_payment(cases.c.merchant_id, cases.c.payment_id), _IS_THE_MISSING)
    .correlate(cases)
    .scalar_subquery()
)

IS_ABOUT_A_PAYOUT = named_by_case(payouts.c.id, cases.c.subject).is_not(None)
# Of any other case. A payout's belongs to the days of the payout's postings.
CASE_AT = func.coalesce(
    case(
        {
            CaseKind.SETTLEMENT_MISMATCH.value: _LINE_AT,
            CaseKind.MISSING_AT_PROVIDER.value: _MISSING_AT,
        },
        value=cases.c.kind,
    ),
    cases.c.created_at,
)


def belongs_to(period: Period, moved: Subquery) -> ColumnElement[bool]:
    """`moved` is the period's postings. A line that came late is also of the day that took it."""
    is_of_then = and_(~IS_ABOUT_A_PAYOUT, *within(CASE_AT, period.start, period.end))
    return cases.c.subject.in_(causes_in(moved)) | is_of_then


def keeps_open(merchant_id: str, period: Period, moved: Subquery) -> list[ColumnElement[bool]]:
    """Without the cases about something missing: the report counts those movements already."""
    return [
        *matching(cases, merchant_id=merchant_id, state="open"),
        cases.c.kind != CaseKind.MISSING_AT_PROVIDER.value,
        belongs_to(period, moved),
    ]
