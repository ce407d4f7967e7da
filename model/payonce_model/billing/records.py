"""A subscription, and the renewal that each of its periods has."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TypeAlias

from payonce_model.core.amount_limits import AmountLimits
from payonce_model.core.policy import DEFAULT_ACCOUNT
from payonce_model.core.records import Record, derived_id, evolve
from payonce_model.core.time import DAY, MINUTE, Instant
from payonce_model.lifecycles.renewal import DUE, PAID, RENEWAL, RenewalState
from payonce_model.lifecycles.subscription import PENDING, SUBSCRIPTION, SubscriptionState
from payonce_model.payments.records import OWN_REFERENCES

# How long a signup whose charge failed waits for another payment method.
SIGNUP_WAIT = DAY
# A caller that sends its own "now" as the anchor may have a clock that is ahead of ours.
SHORTEST_TRIAL = MINUTE
# How long before a trial ends its event comes.
TRIAL_NOTICE = 3 * DAY
# The days to wait after each decline. They span a week, and so a payday.
RETRY_DAYS = (1, 2, 4)


class Interval(StrEnum):
    DAY = "day"
    WEEK = "week"
    MONTH = "month"
    YEAR = "year"


@dataclass(frozen=True)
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
    # The customer is there, and pays the present period, or one that was set aside.
    CUSTOMER = "customer"
    CUSTOMER_LATE = "customer_late"

    @property
    def is_collection(self) -> bool:
        """It is for a period that was set aside, and so has no bearing on the present one."""
        return self in (Prompt.COLLECTION, Prompt.CUSTOMER_LATE)

    @property
    def is_off_session(self) -> bool:
        return self not in (Prompt.CUSTOMER, Prompt.CUSTOMER_LATE)


class RenewalKind(StrEnum):
    REGULAR = "regular"
    PRORATION = "proration"  # from a change of plan to the next billing day
    RESUMPTION = "resumption"  # the first after a pause


class UnpaidReason(StrEnum):
    MISSED = "missed"  # its period ended first
    CANCELED = "canceled"
    LAPSED = "lapsed"
    NO_PAYMENT_METHOD = "no_payment_method"
    SIGNUP_FAILED = "signup_failed"


class ReversalReason(StrEnum):
    """Why a period that was paid is not."""

    CHARGED_BACK = "charged_back"
    REFUNDED = "refunded"
    ORDER_CANCELED = "order_canceled"
    ORDER_RETURNED = "order_returned"


class EndReason(StrEnum):
    REQUESTED = "requested"
    DECLINED = "declined"
    SIGNUP_FAILED = "signup_failed"
    REVERSED = "reversed"
    NOT_RETRYABLE = "not_retryable"
    NO_PAYMENT_METHOD = "no_payment_method"


@dataclass(frozen=True)
class RenewalAttempt:
    payment_id: str
    renewal_id: str
    prompt: Prompt
    # Billing stopped in a commit that could not also cancel this payment. The next tick does.
    is_to_be_canceled: bool = False
    # The subscription's method when it was charged. None if the customer gave one.
    payment_method: str | None = None


@dataclass(frozen=True, kw_only=True)
class Subscription(Record):
    """Its parent, if it has one, is the order that paid for its first period."""

    noun = "subscription"
    lifecycle = SUBSCRIPTION

    state: SubscriptionState = PENDING
    customer_id: str
    reference: str | None = None
    plan: Plan
    # When period 1 begins.
    anchor_at: Instant
    payment_method: str | None
    provider_customer_id: str | None = None
    # Where those two mean something.
    provider_account: str = DEFAULT_ACCOUNT
    is_method_untried: bool = False
    # The latest to have begun, from 1. Period 0 is the wait for the anchor.
    period: int = 0
    period_starts_at: Instant | None = None
    period_ends_at: Instant
    paid_through_at: Instant | None = None
    unpaid_periods: int = 0
    reversed_periods: int = 0
    # Both are set for as long as this period's renewal is due. A signup lapses instead of retrying.
    due_renewal_id: str | None = None
    retry_at: Instant | None = None
    # The one payment that has no outcome yet. It blocks every other.
    attempt: RenewalAttempt | None = None
    declines: int = 0
    cancel_at: Instant | None = None
    ended_at: Instant | None = None
    end_reason: EndReason | None = None
    order_reversal_reason: ReversalReason | None = None
    # Nothing is charged unasked while there are any.
    disputed_payment_ids: tuple[str, ...] = ()
    # Each has had its case.
    partly_charged_back_ids: tuple[str, ...] = ()
    # The latest `renewal_reversed` case.
    case_id: str | None = None
    # Since when it has followed refunds and disputes. None in one that an earlier version stored,
    # until all of its periods have been looked at.
    reviewed_at: Instant | None = None
    metadata: tuple[tuple[str, str], ...] = ()
    # Gives the billing day, where `anchor_at` does not.
    billing_anchor_at: Instant | None = None
    # The end of what was paid for without a renewal: before it came here, or by its order.
    prepaid_until_at: Instant | None = None
    trial_notice_at: Instant | None = None
    retry_days: tuple[int, ...] = RETRY_DAYS
    # Declined in a way that forbids any further try.
    barred_methods: tuple[str, ...] = ()
    # Its method needs 3-D Secure or new details before it is tried again.
    is_method_stalled: bool = False
    # When it found that it could not charge. Cleared once a period is paid.
    left_to_customer_at: Instant | None = None
    paused_at: Instant | None = None
    # Its periods do not follow from how it was created, so each charge describes its own.
    is_changed: bool = False
    next_plan: Plan | None = None
    # In a proration: when the whole period, of which it is the rest, would have begun.
    cycle_starts_at: Instant | None = None
    # Taken off the next renewals. Below zero, it was too little to charge, and is added to them.
    credit: int = 0
    # What prorations would have added to the credit, had the money for their time been kept.
    credit_withheld: int = 0
    # Its account's, as of the last change of plan or of account.
    limits: AmountLimits = field(default_factory=AmountLimits)
    # Each method and provider's customer that was replaced, after the last version that had it.
    earlier_methods: tuple[tuple[int, str | None, str | None], ...] = ()

    def with_method(
        self, method: str | None, theirs: str | None, account: str | None = None
    ) -> "Subscription":
        """Without a new provider's customer it keeps its own, but not at another account."""
        had = self.payment_method, self.provider_customer_id
        account = account or self.provider_account
        if account == self.provider_account:
            theirs = theirs or self.provider_customer_id
        moved = evolve(self, provider_account=account)
        if had == (method, theirs):
            return moved
        earlier = (*self.earlier_methods, (self.version, *had))
        return evolve(
            moved, payment_method=method, provider_customer_id=theirs, earlier_methods=earlier
        )

    def as_of(self, version: int) -> "Subscription":
        """With the method that it had at that version."""
        for last, method, theirs in self.earlier_methods:
            if version <= last:
                return evolve(self, payment_method=method, provider_customer_id=theirs)
        return self

    @property
    def counts_from_at(self) -> Instant:
        return self.billing_anchor_at or self.anchor_at

    @property
    def trial_ends_at(self) -> Instant | None:
        is_later = self.anchor_at >= self.created_at + SHORTEST_TRIAL
        return self.anchor_at if is_later and self.prepaid_until_at != self.anchor_at else None

    @property
    def is_in_trial(self) -> bool:
        return self.period == 0 and self.trial_ends_at is not None

    @property
    def access_until_at(self) -> Instant | None:
        """What was paid for outlasts a cancellation. A trial does not."""
        if self.paid_through_at or not self.trial_ends_at:
            return self.paid_through_at
        return min(self.trial_ends_at, self.ended_at or self.trial_ends_at)

    @property
    def can_charge(self) -> bool:
        is_barred = self.payment_method in self.barred_methods
        return bool(self.payment_method) and not is_barred and not self.is_method_stalled

    @property
    def needs_customer(self) -> bool:
        return bool(self.left_to_customer_at and self.due_renewal_id) and not self.can_charge

    @property
    def give_up_at(self) -> Instant | None:
        is_waiting = self.needs_customer and not (self.attempt or self.disputed_payment_ids)
        return self.retry_at if is_waiting else None

    @property
    def first_billed(self) -> int:
        """The first period that has a renewal."""
        return 2 if self.parent_id else 1

    def renewal_id(self, period: int) -> str:
        # A commit writes records in the order of their ids, and lists show that order.
        return f"{derived_id('ren', self.id)}{period:06}"

    @property
    def is_signup(self) -> bool:
        """It was to be paid for while its customer was there, and it has never been paid."""
        was_paid = self.parent_id or self.paid_through_at or self.reversed_periods
        return not (self.trial_ends_at or was_paid)

    @property
    def lapse_at(self) -> Instant | None:
        """Set while a signup whose charge failed waits for another payment method."""
        if not self.is_signup or self.attempt or self.is_method_untried or not self.retry_at:
            return None
        has_failed = self.retry_at > self.anchor_at
        return max(self.retry_at, self.created_at + SIGNUP_WAIT) if has_failed else None

    @property
    def next_attempt_at(self) -> Instant | None:
        if self.attempt or not self.due_renewal_id or self.lapse_at or self.disputed_payment_ids:
            return None
        if self.needs_customer:
            return None
        return self.period_starts_at if self.is_method_untried else self.retry_at

    @property
    def next_due_at(self) -> Instant | None:
        if self.ended_at:
            return self.ended_at if self.attempt and self.attempt.is_to_be_canceled else None
        if self.paused_at:
            return self.cancel_at
        times = (self.period_ends_at, self.cancel_at, self.next_attempt_at, self.lapse_at)
        return min(filter(None, (*times, self.give_up_at, self.trial_notice_at)))


@dataclass(frozen=True, kw_only=True)
class SubscriptionReference(Record):
    """Names the latest subscription with a reference. Of two signups that race, one writes it."""

    noun = "subscription_reference"

    reference: str
    subscription_id: str


def reference_id_of(reference: str) -> str:
    return derived_id("sbr", reference)


def subscription_id_of(order_id: str) -> str:
    return derived_id("sub", order_id)


@dataclass(frozen=True, kw_only=True)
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
    reversal_reason: ReversalReason | None = None
    # Set while the money is back, after a chargeback was overturned. The state cannot go back.
    reinstated_at: Instant | None = None
    case_id: str | None = None
    kind: RenewalKind = RenewalKind.REGULAR
    # What its subscription's credit paid. Below zero, the credit gained by it.
    credit_applied: int = 0
    # Of a proration: what the rest of the period before was worth, which was taken off its price.
    unused: int = 0

    @property
    def price(self) -> int:
        return self.amount + self.credit_applied

    @property
    def is_paid(self) -> bool:
        return self.state is PAID or self.reinstated_at is not None

    @property
    def next_payment_id(self) -> str:
        return self.payment_id_of(self.attempts + 1)

    def payment_id_of(self, attempt: int) -> str:
        return derived_id("pay", self.id, attempt)

    @property
    def reference(self) -> str:
        """Shared by its payments, so that the database too allows only one that is live."""
        return f"{OWN_REFERENCES}{self.parent_id}:{self.period}"
