"""A subscription, and the renewal that each of its periods has."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeAlias

from payonce_model.commerce.records import Record
from payonce_model.instants import Instant
from payonce_model.lifecycles.renewal import DUE, RENEWAL, RenewalState
from payonce_model.lifecycles.subscription import PENDING, SUBSCRIPTION, SubscriptionState
from payonce_model.payments.records import OWN_REFERENCES


class Interval(StrEnum):
    DAY = "day"
    WEEK = "week"
    MONTH = "month"
    YEAR = "year"


@dataclass(frozen=True, slots=True)
class Plan:
    amount: int
    currency: str
    interval: Interval
    interval_count: int
    time_zone: str
    description: str | None = None


# When so many periods have passed since an anchor. Time zones are files, so it is passed in.
Calendar: TypeAlias = Callable[[Plan, Instant, int], Instant]


class Prompt(StrEnum):
    """Why a charge was attempted."""

    SCHEDULE = "schedule"
    NEW_METHOD = "new_method"
    COLLECTION = "collection"


class UnpaidReason(StrEnum):
    MISSED = "missed"  # its period ended first
    CANCELED = "canceled"
    LAPSED = "lapsed"


@dataclass(frozen=True, slots=True)
class Attempt:
    payment_id: str
    renewal_id: str
    prompt: Prompt


@dataclass(frozen=True, slots=True, kw_only=True)
class Subscription(Record):
    """Its parent, if it has one, is the order that paid for its first period."""

    noun = "subscription"
    lifecycle = SUBSCRIPTION

    state: SubscriptionState = PENDING
    customer_id: str
    plan: Plan
    anchor_at: Instant
    payment_method: str
    provider_customer_id: str | None = None
    is_method_untried: bool = False
    # The latest to have begun, from 1. Period 0 is the wait for the anchor.
    period: int = 0
    period_starts_at: Instant | None = None
    period_ends_at: Instant
    paid_through_at: Instant | None = None
    unpaid_periods: int = 0
    # Both are set for as long as this period's renewal is due.
    due_renewal_id: str | None = None
    retry_at: Instant | None = None
    # The one payment that has no outcome yet. It blocks every other.
    attempt: Attempt | None = None
    declines: int = 0
    cancel_at: Instant | None = None
    ended_at: Instant | None = None

    @property
    def next_attempt_at(self) -> Instant | None:
        if self.attempt or not self.due_renewal_id:
            return None
        return self.period_starts_at if self.is_method_untried else self.retry_at

    @property
    def next_due_at(self) -> Instant | None:
        times = (self.period_ends_at, self.cancel_at, self.next_attempt_at)
        return None if self.ended_at else min(filter(None, times))


@dataclass(frozen=True, slots=True, kw_only=True)
class Renewal(Record):
    noun = "renewal"
    lifecycle = RENEWAL

    state: RenewalState = DUE
    parent_id: str
    period: int
    starts_at: Instant
    ends_at: Instant
    amount: int
    currency: str
    attempts: int = 0
    # These two are of its latest attempt.
    payment_id: str | None = None
    failure_reason: str | None = None
    unpaid_reason: UnpaidReason | None = None
    case_id: str | None = None

    @property
    def reference(self) -> str:
        """Shared by its payments, so that the database too allows only one that is live."""
        return f"{OWN_REFERENCES}{self.parent_id}:{self.period}"
