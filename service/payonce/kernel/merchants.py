"""Each merchant with its provider accounts and its rules."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import structlog

from payonce.clock import Clock
from payonce.db.paging import read_row
from payonce.db.port import Database
from payonce.db.schema import records
from payonce.errors import Problem, invalid_request
from payonce.kernel.binding import (
    AccountCheck,
    bind_accounts,
    bind_merchant,
    list_merchants,
    merchant_exists,
)
from payonce.kernel.gate import Gate
from payonce.kernel.install import load_install
from payonce.kernel.outages import Outage
from payonce.kernel.stores import decode_record
from payonce.providers.port import Connected, Limited, Paced, Provider, Redirecting
from payonce.settings import AccountSettings, Mode, Settings
from payonce_model.books.journal import account_names
from payonce_model.core.calls import Answer, Call, NotProcessed, OperationKind, Send, Unknown
from payonce_model.core.draft import Work
from payonce_model.core.money import Money
from payonce_model.core.policy import Policy, ProviderAccount
from payonce_model.core.recovery import RECOVERY_ID, Recovery
from payonce_model.core.time import SECOND, Duration, Instant


@dataclass(frozen=True, slots=True)
class Merchant:
    """A merchant at one of its provider accounts, whose are the provider, policy and gate.

    A decision that is run for it opens payments there, and takes webhooks and listings as that
    account's. A call always goes to the account that the model names.
    """

    id: str
    mode: Mode
    provider_name: str
    provider: Provider
    account: AccountCheck
    call_timeout: Duration
    policy: Policy
    limits: Limited | None = None
    rate_limit: int = 0
    # The public keys that may sign its price catalogs, each with its name.
    catalog_keys: Mapping[str, str] = field(default_factory=dict)
    # What its exports call the accounts.
    account_names: Mapping[str, str] = field(default_factory=dict)
    gate: Gate = field(default_factory=lambda: Gate(Recovery()))
    outage: Outage = field(default_factory=Outage)
    redirects: Redirecting | None = None
    # The same merchant at each of its accounts, this one included.
    accounts: dict[str, "Merchant"] = field(default_factory=dict, repr=False, compare=False)

    def __post_init__(self) -> None:
        self.accounts[self.account_name] = self

    @property
    def account_name(self) -> str:
        return self.policy.account.name

    def at(self, account: str | None) -> "Merchant":
        if account is None:
            return self
        if account not in self.accounts:
            names = ", ".join(self.accounts)
            raise invalid_request(f"Expected one of {names} - at `$.provider_account`")
        return self.accounts[account]

    def accounts_down(self, now: Instant) -> frozenset[str]:
        return frozenset(name for name, each in self.accounts.items() if each.outage.is_on(now))

    def paused_anywhere(self, now: Instant) -> frozenset[Work]:
        """For work that nobody asked for, and that could have been done at any account."""
        pauses = (each.gate.paused(now, is_asked=False) for each in self.accounts.values())
        return frozenset().union(*pauses)

    def follow(self, recovery: Recovery) -> None:
        for each in self.accounts.values():
            each.gate.follow(recovery)

    @property
    def is_sandbox(self) -> bool:
        return self.provider_name == "sandbox"

    async def call(self, call: Call, time_left: Duration) -> Answer:
        """One try. Nothing leaves after its deadline, by when it has been counted as unknown."""
        if time_left <= 0:
            return NotProcessed("its deadline passed before it could be sent")
        try:
            async with asyncio.timeout(min(self.call_timeout, time_left) / SECOND):
                if mismatch := await self.account.mismatch():
                    return NotProcessed(mismatch, is_account_fault=True)
                if isinstance(call, Send):
                    return await self.provider.send(call.request)
                return await self.provider.look_up(call.payment_id, call.charge_ids)
        except TimeoutError:
            return Unknown("the provider did not answer in time")
        except Exception as error:
            # Only the type is kept: an exception's text may quote a request, and so a secret.
            cause = type(error).__name__
            structlog.get_logger().warning("provider_call_failed", merchant=self.id, error=cause)
            return Unknown(f"the call raised {cause}")

    async def wait_for_turn(self) -> None:
        """Before the decision, since an attempt's deadline runs from its commit."""
        if isinstance(self.provider, Paced):
            await self.provider.wait_for_turn()

    async def checked_provider(self) -> Provider:
        """For a listing, which would otherwise put another account's lines in these books."""
        if mismatch := await self.account.mismatch():
            raise Problem(503, "unavailable", f"Nothing was done: {mismatch}.")
        return self.provider


def _can_charge(provider: Limited, money: Money) -> bool:
    try:
        provider.check_amount(OperationKind.CHARGE, money)
    except Problem:
        return False
    return True


async def load_recovery(database: Database, merchant: Merchant) -> Recovery:
    """Brings its gates' copy up to date too."""
    row = await read_row(database, records, merchant.id, RECOVERY_ID)
    merchant.follow(decode_record(row["record"], Recovery) if row else Recovery())
    return merchant.gate.recovery


class Merchants:
    """Set up on first use, since a command can add one while the service runs."""

    def __init__(
        self,
        settings: Settings,
        database: Database,
        clock: Clock,
        provider_for: Callable[[str, str, AccountSettings], Provider],
    ) -> None:
        self._settings = settings
        self._database = database
        self._clock = clock
        self._provider_for = provider_for
        self._known: dict[str, Merchant] = {}

    async def get(self, merchant_id: str) -> Merchant:
        """At the account that takes its new payments."""
        if merchant := self._known.get(merchant_id):
            return merchant
        database, settings = self._database, self._settings.merchant(merchant_id)
        configured = self._settings.accounts(merchant_id)
        await bind_merchant(database, merchant_id, settings, self._clock())
        await bind_accounts(database, merchant_id, configured)
        install = await load_install(database, self._clock())
        accounts: dict[str, Merchant] = {}
        policies: dict[str, Policy] = {}
        for name, account in configured.items():
            provider = self._provider_for(merchant_id, name, account)
            timeouts = account.call_timeout, round(account.action_timeout * SECOND)
            policies[name] = replace(
                Policy.for_timeout(provider.traits, *timeouts),
                account=ProviderAccount(account.provider, name, account.mode is Mode.LIVE),
                install=install,
                risk=settings.risk_rules(),
                accounts=policies if len(configured) > 1 else {},
            )
            if isinstance(provider, Limited):
                policies[name] = replace(
                    policies[name],
                    limits_of=provider.amount_limits,
                    can_charge=partial(_can_charge, provider),
                )
            accounts[name] = Merchant(
                merchant_id,
                settings.mode,
                account.provider,
                provider,
                AccountCheck(database, merchant_id, account, provider, name),
                account.call_timeout,
                policies[name],
                provider if isinstance(provider, Limited) else None,
                settings.rate_limit,
                settings.catalog_key_names,
                account_names(settings.account_names),
                Gate(Recovery(), name, is_listed=provider.traits.is_listed),
                redirects=provider if isinstance(provider, Redirecting) else None,
                accounts=accounts,
            )
        merchant = accounts[settings.preferred_account]
        await load_recovery(database, merchant)
        return self._known.setdefault(merchant_id, merchant)

    def if_known(self, merchant_id: str) -> Merchant | None:
        """One that is not set up yet has no gate."""
        return self._known.get(merchant_id)

    def is_elsewhere(self, merchant_id: str) -> bool:
        """Whether this may be a copy of its database, which must do nothing unasked."""
        merchant = self.if_known(merchant_id)
        return merchant is not None and merchant.gate.recovery.is_elsewhere

    @property
    def known(self) -> list[Merchant]:
        return list(self._known.values())

    @property
    def known_accounts(self) -> list[Merchant]:
        return [each for merchant in self.known for each in merchant.accounts.values()]

    async def find(self, merchant_id: str) -> Merchant | None:
        """`get`, for a name from outside, which must not create a merchant."""
        if merchant_id in self._known or await merchant_exists(self._database, merchant_id):
            return await self.get(merchant_id)
        return None

    async def all(self) -> list[Merchant]:
        stored = await list_merchants(self._database)
        return [await self.get(name) for name in sorted({*stored, *self._settings.merchants})]

    async def close(self) -> None:
        for merchant in self.known_accounts:
            if isinstance(merchant.provider, Connected):
                await merchant.provider.close()
