"""A subscription, against its periods and their payments."""

from dataclasses import dataclass
from itertools import pairwise

from payonce_spec.invariants.checking import invariant

DECLINES_TO_LAPSE = 4


@dataclass(frozen=True, slots=True)
class Try:
    """One payment for a period."""

    made_at: int
    price: tuple[int, str]
    is_paid: bool
    is_open: bool
    failure_reason: str | None
    by_a_person: bool

    @property
    def is_decline(self) -> bool:
        is_outage = self.failure_reason in ("provider_unavailable", "written_off")
        return not (self.is_paid or self.is_open or is_outage)


@dataclass(frozen=True, slots=True)
class Period:
    number: int
    state: str
    starts_at: int
    ends_at: int
    unpaid_reason: str | None
    has_case: bool
    tries: tuple[Try, ...]


@dataclass(frozen=True, slots=True)
class Billed:
    id: str
    state: str
    price: tuple[int, str]
    # Where its first renewal starts, and that renewal's number: 2 if an order paid for period 1.
    billed_from_at: int
    first_period: int
    period: int
    paid_through_at: int | None
    unpaid_periods: int
    declines: int
    is_waiting: bool
    is_scheduled: bool
    periods: tuple[Period, ...]

    @property
    def tries(self) -> list[Try]:
        return [each for period in self.periods for each in period.tries]

    @property
    def has_ended(self) -> bool:
        return self.state in ("canceled", "lapsed")

    @property
    def needing_a_person(self) -> list[Period]:
        return [
            period
            for period in self.periods
            if (period.state == "unpaid" and period.unpaid_reason != "canceled")
            or (
                period.unpaid_reason == "canceled"
                and any(each.is_paid and not each.by_a_person for each in period.tries)
            )
        ]


@invariant(Billed, when=lambda billed: billed.tries)
def a_period_is_charged_once(billed: Billed) -> bool:
    """At most one of a period's payments is paid."""
    return all(sum(each.is_paid for each in period.tries) <= 1 for period in billed.periods)


@invariant(Billed, when=lambda billed: any(t.is_open for t in billed.tries) or billed.is_waiting)
def an_unknown_renewal_blocks_another(billed: Billed) -> bool:
    """A subscription has at most one payment without an outcome, and knows that it has."""
    return sum(each.is_open for each in billed.tries) == billed.is_waiting


@invariant(Billed, when=lambda billed: billed.periods)
def a_renewal_follows_its_payment(billed: Billed) -> bool:
    """A period is paid exactly when one of its payments is, and each is for the plan's price."""
    return all(each.price == billed.price for each in billed.tries) and all(
        (period.state == "paid") == any(each.is_paid for each in period.tries)
        for period in billed.periods
    )


@invariant(Billed, when=lambda billed: billed.tries)
def no_backlog_is_charged_unasked(billed: Billed) -> bool:
    """Unless a person asked for it, a period is charged only while it lasts."""
    return all(
        each.by_a_person or period.starts_at <= each.made_at < period.ends_at
        for period in billed.periods
        for each in period.tries
    )


@invariant(Billed, when=lambda billed: billed.period >= billed.first_period or billed.periods)
def no_period_is_skipped(billed: Billed) -> bool:
    """Each period that has begun has one renewal, which starts where the one before it ends."""
    numbers = [period.number for period in billed.periods]
    return (
        numbers == list(range(billed.first_period, billed.period + 1))
        and billed.periods[0].starts_at == billed.billed_from_at
        and all(one.ends_at == other.starts_at for one, other in pairwise(billed.periods))
    )


@invariant(Billed, when=lambda billed: True)
def paid_through_is_what_was_paid(billed: Billed) -> bool:
    """A subscription is paid through its latest paid period, and counts those left unpaid."""
    ends = [period.ends_at for period in billed.periods if period.state == "paid"]
    ends += [billed.billed_from_at] if billed.first_period > 1 else []
    unpaid = sum(period.state == "unpaid" for period in billed.periods)
    return (billed.paid_through_at, billed.unpaid_periods) == (max(ends, default=None), unpaid)


@invariant(Billed, when=lambda billed: billed.declines or billed.state in ("past_due", "lapsed"))
def only_declines_end_a_subscription(billed: Billed) -> bool:
    """Only declines count against a subscription, never an outage, and the fourth ends it."""
    declined = sum(each.is_decline and not each.by_a_person for each in billed.tries)
    is_spent = billed.declines >= DECLINES_TO_LAPSE
    return max(1, billed.declines) <= declined and is_spent == (billed.state == "lapsed")


@invariant(Billed, when=lambda billed: True)
def only_a_live_subscription_renews(billed: Billed) -> bool:
    """Only a live subscription has a next step or a period due. A canceled period is not owed."""
    due = [period.number for period in billed.periods if period.state == "due"]
    if billed.has_ended:
        is_owed = any(
            (period.state, period.unpaid_reason) == ("unpaid", "canceled")
            and not any(each.is_open for each in period.tries)
            for period in billed.periods
        )
        return not (due or is_owed or billed.is_scheduled)
    return due in ([], [billed.period]) and billed.is_scheduled


@invariant(Billed, when=lambda billed: billed.needing_a_person)
def no_period_is_lost_in_silence(billed: Billed) -> bool:
    """A missed or lapsed period is a case, and so is a charge that beat its cancellation."""
    return all(period.has_case for period in billed.needing_a_person)
