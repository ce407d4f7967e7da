"""Each merchant with its provider and its rules."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import structlog

from payonce.clock import Clock
from payonce.db.paging import read_row
from payonce.db.port import Database
from payonce.db.schema import records
from payonce.errors import Problem
from payonce.kernel.binding import (
    ACCOUNT,
    AccountCheck,
    bind_merchant,
    list_merchants,
    merchant_exists,
)
from payonce.kernel.gate import Gate
from payonce.kernel.install import load_install
from payonce.kernel.stores import decode_record
from payonce.providers.port import Connected, Limited, Paced, Provider
from payonce.settings import MerchantSettings, Mode, Settings
from payonce_model.books.journal import account_names
from payonce_model.core.amount_limits import LimitsOf, no_limits
from payonce_model.core.calls import Answer, Call, NotProcessed, Send, Unknown
from payonce_model.core.policy import Policy, ProviderAccount
from payonce_model.core.recovery import RECOVERY_ID, Recovery
from payonce_model.core.time import SECOND, Duration


@dataclass(frozen=True, slots=True)
class Merchant:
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

    @property
    def is_sandbox(self) -> bool:
        return self.provider_name == "sandbox"

    @property
    def amount_limits(self) -> LimitsOf:
        return self.limits.amount_limits if self.limits else no_limits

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


async def load_recovery(database: Database, merchant: Merchant) -> Recovery:
    """Brings its gate's copy up to date too."""
    row = await read_row(database, records, merchant.id, RECOVERY_ID)
    merchant.gate.follow(decode_record(row["record"], Recovery) if row else Recovery())
    return merchant.gate.recovery


class Merchants:
    """Set up on first use, since a command can add one while the service runs."""

    def __init__(
        self,
        settings: Settings,
        database: Database,
        clock: Clock,
        provider_for: Callable[[str, MerchantSettings], Provider],
    ) -> None:
        self._settings = settings
        self._database = database
        self._clock = clock
        self._provider_for = provider_for
        self._known: dict[str, Merchant] = {}

    async def get(self, merchant_id: str) -> Merchant:
        if merchant := self._known.get(merchant_id):
            return merchant
        settings = self._settings.merchant(merchant_id)
        await bind_merchant(self._database, merchant_id, settings, self._clock())
        provider = self._provider_for(merchant_id, settings)
        timeout = settings.call_timeout
        policy = Policy.for_timeout(
            provider.traits, timeout, round(settings.action_timeout * SECOND)
        )
        account = ProviderAccount(settings.provider, ACCOUNT, settings.mode is Mode.LIVE)
        install = await load_install(self._database, self._clock())
        policy = replace(policy, account=account, install=install, risk=settings.risk_rules())
        limits = provider if isinstance(provider, Limited) else None
        merchant = Merchant(
            merchant_id,
            settings.mode,
            settings.provider,
            provider,
            AccountCheck(self._database, merchant_id, settings, provider),
            timeout,
            policy,
            limits,
            settings.rate_limit,
            settings.catalog_key_names,
            account_names(settings.account_names),
        )
        await load_recovery(self._database, merchant)
        return self._known.setdefault(merchant_id, merchant)

    def gate_of(self, merchant_id: str) -> Gate | None:
        return self._known[merchant_id].gate if merchant_id in self._known else None

    def is_elsewhere(self, merchant_id: str) -> bool:
        """Whether this may be a copy of its database, which must do nothing unasked."""
        gate = self.gate_of(merchant_id)
        return gate is not None and gate.recovery.is_elsewhere

    @property
    def known(self) -> list[Merchant]:
        return list(self._known.values())

    async def find(self, merchant_id: str) -> Merchant | None:
        """`get`, for a name from outside, which must not create a merchant."""
        if merchant_id in self._known or await merchant_exists(self._database, merchant_id):
            return await self.get(merchant_id)
        return None

    async def all(self) -> list[Merchant]:
        stored = await list_merchants(self._database)
        return [await self.get(name) for name in sorted({*stored, *self._settings.merchants})]

    async def close(self) -> None:
        for merchant in self._known.values():
            if isinstance(merchant.provider, Connected):
                await merchant.provider.close()
