"""Each merchant with its provider and its rules."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from payonce.clock import Clock
from payonce.database.port import Database
from payonce.providers.port import Connected, Limited, Provider
from payonce.settings import MerchantSettings, Settings
from payonce.store import accounts
from payonce.store.accounts import Mode
from payonce_model.instants import SECOND, Duration
from payonce_model.payments.policy import Policy
from payonce_model.risk import RiskRules


@dataclass(frozen=True, slots=True)
class Merchant:
    id: str
    mode: Mode
    provider: Provider
    call_timeout: Duration
    policy: Policy
    risk: RiskRules
    limits: Limited | None = None
    rate_limit: int = 0
    is_sandbox: bool = False
    # The public keys that may sign its price catalogs, each with its name.
    catalog_keys: Mapping[str, str] = field(default_factory=dict)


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
        await accounts.bind_merchant(
            self._database, merchant_id, settings.provider, settings.mode, self._clock()
        )
        provider = self._provider_for(merchant_id, settings)
        timeout = settings.call_timeout
        policy = Policy.for_timeout(
            provider.traits, timeout, round(settings.action_timeout * SECOND)
        )
        limits = provider if isinstance(provider, Limited) else None
        merchant = Merchant(
            merchant_id,
            settings.mode,
            provider,
            timeout,
            policy,
            settings.risk_rules(),
            limits,
            settings.rate_limit,
            settings.provider == "sandbox",
            settings.catalog_key_names,
        )
        return self._known.setdefault(merchant_id, merchant)

    async def find(self, merchant_id: str) -> Merchant | None:
        """`get`, for a name from outside, which must not create a merchant."""
        if merchant_id in self._known or await accounts.merchant_exists(
            self._database, merchant_id
        ):
            return await self.get(merchant_id)
        return None

    async def check_all(self) -> None:
        stored = await accounts.list_merchants(self._database)
        for merchant_id in sorted({*stored, *self._settings.merchants}):
            await self.get(merchant_id)

    async def close(self) -> None:
        for merchant in self._known.values():
            if isinstance(merchant.provider, Connected):
                await merchant.provider.close()
