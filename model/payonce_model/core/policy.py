"""The numbers that decisions depend on, and why each has its value."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from zlib import crc32

from payonce_model.core.amount_limits import LimitsOf, no_limits
from payonce_model.core.money import Money
from payonce_model.core.provenance import Install
from payonce_model.core.time import DAY, HOUR, MINUTE, SECOND, Duration

DEFAULT_AMOUNT_LIMITS = {
    "USD": 10_000_00,
    "EUR": 10_000_00,
    "GBP": 10_000_00,
    "SGD": 15_000_00,
    "INR": 800_000_00,
}


@dataclass(frozen=True)
class RiskRules:
    amount_limits: Mapping[str, int] = field(default_factory=DEFAULT_AMOUNT_LIMITS.copy)
    max_attempts: int | None = 5
    window: Duration = 10 * MINUTE


JITTER_STEPS = 1024
DEFAULT_ACCOUNT = "default"


def _never(payment_method: str | None) -> bool:
    return False


def _any_amount(money: Money) -> bool:
    return True


@dataclass(frozen=True)
class Traits:
    """How a provider behaves, as declared by its adapter."""

    key_lifetime: Duration
    decline_is_final: bool
    two_step: bool
    # Without look-ups, a verified webhook is the only evidence, and is believed at first sight.
    can_look_up: bool = True
    # Whether a confirmed cancel also bars a request that is still on its way.
    has_fence: bool = True
    # Without a fence: whether a method can be authorized first, and captured by a second call.
    can_hold: Callable[[str | None], bool] = _never
    # Whether its listings soon show all that we sent, so that they can mend a restore.
    is_listed: bool = True


@dataclass(frozen=True)
class ProviderAccount:
    """Where a merchant's payments are taken."""

    provider: str = "sandbox"
    name: str = DEFAULT_ACCOUNT
    livemode: bool = False

    def __str__(self) -> str:
        return self.provider if self.name == DEFAULT_ACCOUNT else f"{self.name} ({self.provider})"


@dataclass(frozen=True)
class Policy:
    """A merchant's rules at one of its provider accounts."""

    traits: Traits
    # Covers the commit that precedes an attempt, the call, and the commit of its answer.
    attempt_span: Duration
    first_look_up: Duration
    # Look-ups double up to this: providers ration reads, and a dispute lasts for months.
    slowest_look_up: Duration = 6 * HOUR
    max_attempts: int = 4
    backoff_base: Duration = 100
    # Past this a customer has left, and would be surprised by a charge.
    longest_resend: Duration = 15 * MINUTE
    action_timeout: Duration = HOUR
    # Card holds lapse after about a week; bank debits can stay pending for two.
    hold_timeout: Duration = 7 * DAY
    pending_timeout: Duration = 14 * DAY
    # Issuers take up to three months to decide.
    dispute_timeout: Duration = 120 * DAY
    # A fee usually follows its capture within the hour. Some accounts never show one.
    fee_timeout: Duration = 3 * DAY
    # For word that was promised by webhook, and usually comes within minutes.
    webhook_timeout: Duration = HOUR
    account: ProviderAccount = field(default_factory=ProviderAccount)
    install: Install = field(default_factory=Install)
    risk: RiskRules = field(default_factory=RiskRules)
    # What its provider takes, as the adapter declares.
    limits_of: LimitsOf = no_limits
    can_charge: Callable[[Money], bool] = _any_amount
    # Its rules at each of its accounts, by name. Empty if it has only this one.
    accounts: Mapping[str, "Policy"] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def for_timeout(
        cls, traits: Traits, call_timeout: Duration, action_timeout: Duration = HOUR
    ) -> "Policy":
        return cls(
            traits,
            attempt_span=call_timeout + max(call_timeout, SECOND),
            first_look_up=max(call_timeout // 2, 1),
            action_timeout=action_timeout,
        )

    def at(self, account: str) -> "Policy":
        return self if account == self.account.name else self.accounts[account]

    @property
    def resend_window(self) -> Duration:
        # Half the key's life leaves the other half for slow networks and wrong clocks.
        return min(self.longest_resend, self.traits.key_lifetime // 2)

    @property
    def request_span(self) -> Duration:
        """How long a client's request may wait for an outcome."""
        return self.attempt_span + (self.backoff_base << (self.max_attempts - 1))

    def pause_after(self, attempts: int, key: str) -> Duration:
        # Keys are random, so their checksum spreads retries as well as a random draw would.
        draw = crc32(f"{attempts}:{key}".encode()) % JITTER_STEPS
        return backoff(self.backoff_base, attempts, draw)


def backoff(base: Duration, attempts: int, draw: int) -> Duration:
    """Full jitter: anywhere from nothing up to a ceiling that doubles with each attempt."""
    ceiling: int = base * 2 ** (attempts - 1)
    return ceiling * draw // JITTER_STEPS
