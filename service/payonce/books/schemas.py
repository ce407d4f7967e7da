"""The closing report, as the API gives it."""

from datetime import date, datetime
from typing import Literal

from msgspec import Struct, field

from payonce.books.locks import LockView
from payonce.payments.ledger import Equation
from payonce.settlement.balances import BalanceCheck
from payonce.settlement.proofs import PayoutDetail
from payonce.settlement.results import Count
from payonce_model.core.ledger import Movement


class Settled(Struct):
    """What the provider made of a capture, in the currency of its balance."""

    currency: str
    gross: int
    fee: int
    net: int


# A captured payment that has an owner, such as an order, and the payout that brought its money.
class Sale(Struct):
    owner_id: str
    payment_id: str
    captured: int
    # None until a matched line has put the capture in a payout that is on record.
    payout_id: str | None
    provider_payout_id: str | None
    settled: Settled | None


class Join(Struct):
    """Our movements of one kind, by whether a provider's line has matched each."""

    verified: Count = field(default_factory=Count)
    unverified: Count = field(default_factory=Count)


class Late(Struct):
    """Postings of this period whose money moved on a day that was locked when they came."""

    belongs_to: date
    movement: Movement
    count: int
    amount: int


class CurrencyReport(Struct):
    currency: str
    equation: Equation
    # The own amounts of the period's payments come to what their postings do.
    closes: bool = True
    reserved: int = 0
    paid_out: int = 0
    # Among the fees: what the provider's lines cost beyond what their payments booked.
    fee_differences: Count = field(default_factory=Count)
    joins: dict[str, Join] = field(default_factory=dict)
    payouts: list[PayoutDetail] = field(default_factory=list)
    sales: list[Sale] = field(default_factory=list)
    sales_omitted: int = 0
    sales_without_payout: Count = field(default_factory=Count)
    lines_without_payout: Count = field(default_factory=Count)
    lines_not_posted: Count = field(default_factory=Count)
    unknown_outcomes: int = 0
    unproven: list[str] = field(default_factory=list)
    # What each account gained or lost in the period.
    accounts: dict[str, int] = field(default_factory=dict)
    late: list[Late] = field(default_factory=list)
    # By provider account: what `provider` holds for these payments beyond what their lines list.
    beyond_lines: dict[str, int] = field(default_factory=dict)


class ListingRead(Struct):
    run_id: str | None
    name: str | None
    format: str
    rows: int
    is_complete: bool
    read_at: datetime


class OpenCases(Struct):
    kind: str
    count: int
    oldest_at: datetime


class ClosingReport(Struct):
    start: datetime | None = field(name="from")
    end: datetime | None = field(name="to")
    currencies: list[CurrencyReport]
    listings: list[ListingRead]
    open_cases: list[OpenCases]
    # What holds for every currency.
    unproven: list[str]
    period: str
    # Closed if nothing is left to do, or if a person has locked it.
    status: Literal["closed", "open"]
    to_do: list[str]
    lock: LockView | None
    provider_balances: list[BalanceCheck]

    @property
    def has_faults(self) -> bool:
        return (
            bool(self.open_cases)
            or any(not each.closes or each.beyond_lines for each in self.currencies)
            or any(each.is_faulty for each in self.provider_balances)
        )
