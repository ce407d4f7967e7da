"""A payment across its provider accounts, and at providers that have no fence."""

from dataclasses import dataclass

from payonce_spec.invariants.checking import invariant

# Something was broken on the way to the customer's bank, which has therefore not said no.
BREAKDOWNS = (
    "provider_unavailable",
    "acquirer_error",
    "issuer_not_available",
    "processing_error",
    "reenter_transaction",
)


@dataclass(frozen=True, slots=True)
class AtAccount:
    """What one account's own books hold for a payment."""

    name: str
    captures: int
    # With no further request from us. A hold that only we could capture cannot.
    can_take_money: bool

    @property
    def is_harmless(self) -> bool:
        return not self.captures and not self.can_take_money


@dataclass(frozen=True, slots=True)
class AcrossAccounts:
    """One payment at any instant, beside the books of every account."""

    state: str
    # The account and state of each attempt, oldest first.
    attempts: tuple[tuple[str, str], ...]
    accounts: tuple[AtAccount, ...]


@dataclass(frozen=True, slots=True)
class FailoverChoice:
    """A payment had a fallback, and its attempt has ended or somebody has objected to it."""

    reason: str | None
    # The merchant canceled it or wrote it off, the bank declined it, or it needed its customer.
    has_objection: bool
    # It has begun another attempt, or still may.
    goes_on: bool


@dataclass(frozen=True, slots=True)
class FirstChoice:
    """A new payment whose merchant names two accounts, of which the second is answering."""

    named: tuple[str, str]
    is_first_down: bool
    tried_first: str


@dataclass(frozen=True, slots=True)
class Hold:
    """A hold at a provider without a fence, once all its webhooks have come."""

    is_standing: bool
    # It is the charge of the payment's open attempt, or a look-up is to say whether it is.
    is_in_use: bool
    has_release_due: bool
    has_open_case: bool
    has_resolved_case: bool


@dataclass(frozen=True, slots=True)
class Routed:
    """A call or a posting that is about a charge."""

    account: str | None
    # Whose books have that charge.
    charged_at: str


@dataclass(frozen=True, slots=True)
class PassingFailure:
    """A capture or refund that has failed for now, once all webhooks about it have come."""

    is_repaired: bool
    has_open_case: bool
    # Its amount can be sent again: as a refund of the capture, or in place of the refund.
    is_freed: bool


@invariant(
    AcrossAccounts, when=lambda s: len(s.attempts) > 1 and any(a.captures for a in s.accounts)
)
def one_capture_across_accounts(payment: AcrossAccounts) -> bool:
    """However many accounts a payment tries, together they capture it at most once."""
    return sum(account.captures for account in payment.accounts) <= 1


@invariant(AcrossAccounts, when=lambda payment: len(payment.attempts) > 1)
def an_earlier_attempt_takes_no_money(payment: AcrossAccounts) -> bool:
    """Once a later attempt has begun, each earlier one has ended, and its account has taken
    nothing and cannot."""
    earlier = dict(payment.attempts[:-1])
    left = (account for account in payment.accounts if account.name in earlier)
    return set(earlier.values()) == {"ended"} and all(account.is_harmless for account in left)


@invariant(AcrossAccounts, when=lambda payment: payment.state in ("failed", "canceled"))
def ended_means_ended_at_every_account(payment: AcrossAccounts) -> bool:
    """For a failed or canceled payment, no account has taken money or can."""
    return all(account.is_harmless for account in payment.accounts)


@invariant(FailoverChoice, when=lambda choice: True)
def failover_is_for_breakdowns(choice: FailoverChoice) -> bool:
    """A payment goes on to its fallback just when its attempt met an outage or a technical refusal,
    and neither the merchant, the bank nor the customer has had a say."""
    return choice.goes_on == (choice.reason in BREAKDOWNS and not choice.has_objection)


@invariant(FirstChoice, when=lambda choice: True)
def an_account_that_is_down_is_tried_last(choice: FirstChoice) -> bool:
    """Accounts are tried in the merchant's order, but for one that is known to be down."""
    return choice.tried_first == choice.named[choice.is_first_down]


@invariant(Hold, when=lambda hold: hold.is_standing and not hold.is_in_use)
def no_hold_is_left_standing(hold: Hold) -> bool:
    """A hold that will never be captured has a release due, or a case."""
    return hold.has_release_due or hold.has_open_case or hold.has_resolved_case


@invariant(Hold, when=lambda hold: not hold.is_standing)
def a_hold_that_has_gone_is_left_alone(hold: Hold) -> bool:
    """Whatever the order of its webhooks, a hold that has gone has no open case."""
    return not hold.has_open_case


@invariant(Routed, when=lambda routed: True)
def a_charge_stays_with_its_account(routed: Routed) -> bool:
    """Captures, cancels, refunds, look-ups and postings name the account that has their charge."""
    return routed.account == routed.charged_at


@invariant(PassingFailure, when=lambda failure: not failure.is_repaired)
def a_failure_that_is_not_final_stays_reserved(failure: PassingFailure) -> bool:
    """While the provider may yet repair a capture or refund, it has a case, and its amount cannot
    be sent again."""
    return failure.has_open_case and not failure.is_freed


@invariant(PassingFailure, when=lambda failure: failure.is_repaired)
def a_repair_closes_its_case(failure: PassingFailure) -> bool:
    """Whatever the order of its webhooks, a failure that was repaired has no open case."""
    return not failure.has_open_case
