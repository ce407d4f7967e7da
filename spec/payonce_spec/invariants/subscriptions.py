"""A subscription, against its periods and their payments."""

from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations, pairwise

from payonce_spec.invariants.checking import invariant

# After these, the card networks forbid another try.
FORBIDDING = ("lost_card", "stolen_card", "pickup_card", "fraudulent", "do_not_try_again")
# Two instances may stamp payments in the wrong order by this much, in milliseconds.
CLOCK_TOLERANCE = 600_000
OUTAGES = ("provider_unavailable", "written_off")
REFUSED_AMOUNTS = (
    "risk_declined:amount_limit",
    "amount_not_supported",
    "amount_too_small",
    "amount_too_large",
)
STOPPED = ("canceled_by_merchant", "canceled_at_provider", "provider_amount_mismatch")


@dataclass(frozen=True, slots=True)
class Proceeds:
    """What became of a payment's money."""

    payment_id: str
    captured: int
    # To the card or some other way, and not counting what a chargeback paid in its place.
    refunded: int
    charged_back: int
    disputed: int

    @property
    def is_kept(self) -> bool:
        return self.captured > self.refunded + self.charged_back

    @property
    def is_charged_back(self) -> bool:
        return self.charged_back > 0 and not self.is_kept


@dataclass(frozen=True, slots=True)
class FirstOrder:
    """The order that paid for period 1."""

    state: str
    card: Proceeds | None
    kept_from_wallets: int
    counts_as_paid: bool

    @property
    def is_undone(self) -> bool:
        if self.state in ("canceled", "returned"):
            return True
        if self.card is None or self.card.is_kept:
            return False
        return self.card.is_charged_back or not self.kept_from_wallets


@dataclass(frozen=True, slots=True)
class Try:
    """One payment for a period."""

    made_at: int
    price: tuple[int, str]
    is_paid: bool
    is_open: bool
    failure_reason: str | None
    # `schedule`, `new_method`, `collection`, `customer` or `customer_late`.
    prompt: str | None
    proceeds: Proceeds
    # An earlier version made it, which retried signups and knew only OUTAGES.
    is_before_upgrade: bool
    # None if the customer was there.
    saved_method: str | None = None

    @property
    def by_a_person(self) -> bool:
        return self.prompt in ("collection", "customer", "customer_late")

    @property
    def is_decline(self) -> bool:
        ours = OUTAGES if self.is_before_upgrade else OUTAGES + REFUSED_AMOUNTS + STOPPED
        return not (self.is_paid or self.is_open or self.failure_reason in ours)

    @property
    def is_refused_amount(self) -> bool:
        return self.failure_reason in REFUSED_AMOUNTS and not self.is_before_upgrade


@dataclass(frozen=True, slots=True)
class Period:
    number: int
    state: str
    starts_at: int
    ends_at: int
    unpaid_reason: str | None
    has_case: bool
    is_reinstated: bool
    tries: tuple[Try, ...]
    # `regular`, `proration` or `resumption`.
    kind: str
    # What it costs, and what is left to charge once credit is counted.
    price: int
    amount: int
    # Of a proration: what the rest of the period before it was worth.
    unused: int = 0

    @property
    def was_paid(self) -> bool:
        return self.state in ("paid", "reversed")

    @property
    def counts_as_paid(self) -> bool:
        return self.state == "paid" or self.is_reinstated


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
    order: FirstOrder | None
    # Its first period was to be paid at once, and not after a trial or by an order.
    began_as_signup: bool
    end_reason: str | None
    has_case: bool
    is_stopping_a_charge: bool
    disputed_payment_ids: tuple[str, ...]
    # False for one that an earlier version stored, until the worker has seen it.
    is_reviewed: bool
    # None if it has no reference.
    holds_its_reference: bool | None
    retries: int
    was_left_to_customer: bool
    # The end of what was paid for without a renewal.
    prepaid_until_at: int | None
    trial_ends_at: int | None
    access_until_at: int | None
    is_changed: bool
    credit: int
    # The whole period of its plan in which it is, from its start to its end.
    cycle: tuple[int, int]
    credit_withheld: int = 0

    @property
    def proceeds(self) -> list[Proceeds]:
        of_order = [self.order.card] if self.order and self.order.card else []
        return [*of_order, *(each.proceeds for each in self.tries if each.is_paid)]

    @property
    def is_unpaid_signup(self) -> bool:
        return self.began_as_signup and not any(each.is_paid for each in self.tries)

    @property
    def is_reversed(self) -> bool:
        is_order_undone = self.order is not None and self.order.is_undone
        return is_order_undone or any(each.is_charged_back for each in self.proceeds)

    @property
    def has_lost_money(self) -> bool:
        return self.is_reversed or any(each.refunded or each.charged_back for each in self.proceeds)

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
            if (period.state == "unpaid" and period.unpaid_reason in ("missed", "lapsed"))
            or (
                period.state == "due"
                and any(each.is_refused_amount for each in period.tries)
                and not self.is_unpaid_signup
            )
            or (
                period.unpaid_reason == "canceled"
                and any(each.is_paid and not each.by_a_person for each in period.tries)
            )
        ]


@dataclass(frozen=True, slots=True)
class BilledStep:
    """One subscription just before and just after a commit."""

    before: Billed
    after: Billed

    @property
    def starts_a_charge_unasked(self) -> bool:
        before, after = (sum(not t.by_a_person for t in b.tries) for b in (self.before, self.after))
        return after > before

    @property
    def proration(self) -> Period | None:
        new = self.after.periods[len(self.before.periods) :]
        return new[0] if new and new[0].kind == "proration" else None

    @property
    def stays_disputed(self) -> bool:
        return all(any(p.disputed for p in each.proceeds) for each in (self.before, self.after))


@dataclass(frozen=True, slots=True)
class Attempts:
    """Of one renewal: as it counts them, and as payments name it."""

    counted: int
    payments: int


@dataclass(frozen=True, slots=True)
class Takings:
    """For one period, how many charges the provider's own books show as captured."""

    renewal_id: str
    charges: int


@dataclass(frozen=True, slots=True)
class SettledPeriod:
    """Once the faults have stopped and the workers have caught up."""

    takings: Takings
    was_paid: bool
    has_open_payment: bool


@dataclass(frozen=True, slots=True)
class CaughtUp:
    """A live subscription, once the faults have stopped and the workers have caught up."""

    billed: Billed
    now: int
    period_ends_at: int
    # When it will next try to charge, or give up on its signup.
    waits_until_at: int | None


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
    """A period was paid exactly when one of its payments was, or it left nothing to charge. Each
    payment is for its period's amount, which is the plan's price unless that was changed."""
    price, currency = billed.price
    return all(
        period.was_paid == (any(each.is_paid for each in period.tries) or not period.amount)
        and all(each.price == (period.amount, currency) for each in period.tries)
        and (billed.is_changed or period.amount == price)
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
    """Each period that has begun has one renewal, which starts where the one before it ends,
    unless it follows a change of plan or a pause."""
    numbers = [period.number for period in billed.periods]
    return (
        numbers == list(range(billed.first_period, billed.period + 1))
        and _follows(billed.billed_from_at, billed.periods[0])
        and all(_follows(one.ends_at, other) for one, other in pairwise(billed.periods))
    )


def _follows(ends_at: int, period: Period) -> bool:
    if period.kind == "regular":
        return period.starts_at == ends_at
    return (
        period.starts_at <= ends_at if period.kind == "proration" else period.starts_at >= ends_at
    )


@invariant(Billed, when=lambda billed: True)
def paid_through_is_what_was_paid(billed: Billed) -> bool:
    """A subscription is paid through its latest paid period, and counts those left unpaid."""
    is_paid = billed.order.counts_as_paid if billed.order else billed.prepaid_until_at is not None
    through_at = billed.billed_from_at if is_paid else None
    for period in billed.periods:
        # A proration that charged nothing stands or falls with the period before it.
        if period.amount or period.kind != "proration":
            is_paid = period.counts_as_paid
        through_at = period.ends_at if is_paid else through_at
    unpaid = sum(period.state == "unpaid" for period in billed.periods)
    return (billed.paid_through_at, billed.unpaid_periods) == (through_at, unpaid)


@invariant(BilledStep, when=lambda step: True)
def access_is_paid_for_or_a_trial(step: BilledStep) -> bool:
    """Access lasts through what is paid for. With nothing paid, it lasts no longer than a trial."""
    billed = step.after
    if billed.paid_through_at or not billed.trial_ends_at:
        return billed.access_until_at == billed.paid_through_at
    until_at = billed.access_until_at or 0
    return (
        until_at <= billed.trial_ends_at if billed.has_ended else until_at == billed.trial_ends_at
    )


@invariant(Billed, when=lambda billed: billed.is_changed)
def credit_is_neither_made_nor_lost(billed: Billed) -> bool:
    """Credit, given or withheld, is what the periods ask to be charged, less what they cost."""
    earned = sum(period.amount - period.price for period in billed.periods)
    return billed.credit + billed.credit_withheld == earned


@invariant(Billed, when=lambda billed: billed.is_changed and billed.periods)
def credit_is_money_that_was_kept(billed: Billed) -> bool:
    """Credit, with the periods that credit has paid for, is at most the money that was kept. Time
    that was paid for elsewhere counts at its plan's price."""
    kept = sum(max(0, p.captured - p.refunded - p.charged_back) for p in billed.proceeds)
    kept += billed.order.kept_from_wallets if billed.order else billed.periods[0].unused
    # What a change of plan took back of a period was not spent on it.
    returned = [*(period.unused for period in billed.periods[1:]), 0]
    spent = sum(
        max(0, period.price - period.amount - unused)
        for period, unused in zip(billed.periods, returned, strict=True)
        if period.kind != "proration"
    )
    return billed.credit <= max(0, kept - spent)


@invariant(BilledStep, when=lambda step: step.proration)
def a_proration_is_exact(step: BilledStep) -> bool:
    """A proration costs the time left at the new price, less the time left at the old one, to the
    nearest minor unit."""
    assert step.proration
    old, new = (
        Fraction(b.price[0] * (b.cycle[1] - step.proration.starts_at), b.cycle[1] - b.cycle[0])
        for b in (step.before, step.after)
    )
    return 2 * abs(new - old - step.proration.price) <= 1


@invariant(BilledStep, when=lambda step: step.before.state == step.after.state == "paused")
def nothing_is_billed_during_a_pause(step: BilledStep) -> bool:
    """While a subscription is paused no period begins, and only a person starts a charge."""
    return step.before.period == step.after.period and not step.starts_a_charge_unasked


@invariant(Billed, when=lambda b: any(each.failure_reason in FORBIDDING for each in b.tries))
def a_forbidden_retry_is_never_made(billed: Billed) -> bool:
    """A method that was declined as lost, stolen or fraudulent is not charged again unattended."""
    tries = (each for each in billed.tries if each.saved_method and not each.is_before_upgrade)
    return not any(
        first.failure_reason in FORBIDDING and first.saved_method == later.saved_method
        for first, later in combinations(sorted(tries, key=lambda each: each.made_at), 2)
        if later.made_at > first.made_at + CLOCK_TOLERANCE
    )


@invariant(Billed, when=lambda billed: billed.declines or billed.state in ("past_due", "lapsed"))
def only_declines_end_a_subscription(billed: Billed) -> bool:
    """Only the customer's declines count, and only one more than it has retries lapses it, unless
    it was a failed signup or was left to its customer."""
    declined = sum(each.is_decline and not each.by_a_person for each in billed.tries)
    if billed.end_reason == "signup_failed":
        return billed.declines <= declined
    if billed.end_reason in ("not_retryable", "no_payment_method"):
        return billed.was_left_to_customer and billed.declines <= declined
    needs_none = billed.is_unpaid_signup or billed.was_left_to_customer
    # A signup counts one decline, however few retries it has.
    is_spent = billed.declines > max(billed.retries, billed.is_unpaid_signup)
    fewest = billed.declines if needs_none else max(1, billed.declines)
    return fewest <= declined and is_spent == (billed.state == "lapsed")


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
        return not (due or is_owed) and billed.is_scheduled == billed.is_stopping_a_charge
    if billed.state == "paused":
        return not due
    return due in ([], [billed.period]) and billed.is_scheduled


@invariant(Billed, when=lambda billed: billed.needing_a_person)
def no_period_is_lost_in_silence(billed: Billed) -> bool:
    """A missed, lapsed or refused period is a case, as is a charge that beat its cancellation."""
    return all(period.has_case for period in billed.needing_a_person)


@invariant(Billed, when=lambda billed: billed.began_as_signup and billed.tries)
def a_signup_is_never_retried_unasked(billed: Billed) -> bool:
    """Until a signup is paid, each charge but its first is for a new payment method."""
    tries: list[Try] = []
    for period in billed.periods:
        tries += period.tries
        if period.was_paid:
            break
    unasked = sum(each.prompt == "schedule" and not each.is_before_upgrade for each in tries)
    return unasked <= (0 if any(each.is_before_upgrade for each in tries) else 1)


@invariant(Billed, when=lambda billed: billed.end_reason == "signup_failed")
def a_failed_signup_owes_nothing(billed: Billed) -> bool:
    """A signup that ends unpaid has every period waived, and leaves no case."""
    return billed.is_unpaid_signup and all(
        period.state == "waived" and not period.has_case for period in billed.periods
    )


@invariant(Billed, when=lambda billed: billed.holds_its_reference is not None)
def one_live_subscription_per_reference(billed: Billed) -> bool:
    """A subscription holds its reference until it has ended and its last charge has an outcome."""
    is_charging = any(each.is_open and not each.by_a_person for each in billed.tries)
    return bool(billed.holds_its_reference) or (billed.has_ended and not is_charging)


@invariant(Billed, when=lambda billed: billed.is_reviewed and (billed.proceeds or billed.order))
def a_period_is_paid_while_its_money_is_kept(billed: Billed) -> bool:
    """A period counts as paid exactly while some of its money is kept, and its order stands."""
    if billed.order and billed.order.counts_as_paid == billed.order.is_undone:
        return False
    return all(
        period.counts_as_paid == any(each.proceeds.is_kept for each in period.tries)
        for period in billed.periods
        if period.amount
    )


@invariant(Billed, when=lambda billed: billed.is_reviewed and billed.has_lost_money)
def a_reversal_stops_billing(billed: Billed) -> bool:
    """A full chargeback or an undone order ends a subscription. Any chargeback of one is a case."""
    if billed.has_ended:
        return billed.has_case or billed.end_reason != "reversed"
    is_charged_back = any(each.charged_back for each in billed.proceeds)
    return not billed.is_reversed and (billed.has_case or not is_charged_back)


@invariant(Billed, when=lambda billed: billed.is_reviewed and billed.proceeds)
def a_subscription_knows_its_disputes(billed: Billed) -> bool:
    """A subscription waits for exactly those of its payments that have an open dispute."""
    disputed = {each.payment_id for each in billed.proceeds if each.disputed}
    return disputed == set(billed.disputed_payment_ids)


@invariant(Attempts, when=lambda attempts: attempts.counted or attempts.payments)
def attempts_are_payments(attempts: Attempts) -> bool:
    """A renewal has counted exactly the payments that were made for it."""
    return attempts.counted == attempts.payments


@invariant(BilledStep, when=lambda step: step.before.has_ended)
def nothing_starts_after_a_cancellation(step: BilledStep) -> bool:
    """Once a subscription has ended, only a person starts a charge for it."""
    return not step.starts_a_charge_unasked


@invariant(BilledStep, when=lambda step: step.stays_disputed)
def nothing_starts_during_a_dispute(step: BilledStep) -> bool:
    """While one of a subscription's payments is disputed, only a person starts a charge for it."""
    return not step.starts_a_charge_unasked


@invariant(Takings, when=lambda takings: takings.charges)
def the_provider_takes_once_a_period(takings: Takings) -> bool:
    """By the provider's own books, at most one charge takes money for a period."""
    return takings.charges == 1


@invariant(SettledPeriod, when=lambda period: True)
def paid_periods_are_the_providers_charges(period: SettledPeriod) -> bool:
    """In the end a period was paid exactly if the provider took money for it, and none waits."""
    return period.takings.charges == period.was_paid and not period.has_open_payment


@invariant(CaughtUp, when=lambda caught_up: True)
def the_present_period_is_billed(caught_up: CaughtUp) -> bool:
    """In the end a live subscription is in its present period. That was paid or is a trial, or it
    waits for a dispute or a time to come."""
    billed, now = caught_up.billed, caught_up.now
    present = [each for each in billed.periods if each.number == billed.period]
    is_waiting = bool(billed.disputed_payment_ids) or now < (caught_up.waits_until_at or 0)
    return now < caught_up.period_ends_at and (is_waiting or all(p.was_paid for p in present))
