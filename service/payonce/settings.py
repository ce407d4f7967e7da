"""Settings, from the environment and `payonce.toml`, checked before anything runs."""

import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from enum import StrEnum
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, TypeVar
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Meta, Struct
from sqlalchemy import URL

from payonce.db.opening import DEFAULT_URL, parse_url
from payonce.errors import CannotRun
from payonce.providers.adyen import account as adyen_account
from payonce.providers.paypal import account as paypal_account
from payonce.providers.stripe import account as stripe_account
from payonce_model.books.journal import account_names
from payonce_model.core.money import Money
from payonce_model.core.policy import DEFAULT_ACCOUNT, DEFAULT_AMOUNT_LIMITS, RiskRules
from payonce_model.core.time import DAY, SECOND, Duration


class Mode(StrEnum):
    TEST = "test"
    LIVE = "live"


S = TypeVar("S", bound=Struct)
T = TypeVar("T")

DEFAULT_MERCHANT = "default"
MERCHANT_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")

ACCOUNT_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,31}")

_HOST_AND_PORT = re.compile(r"(?:([a-z0-9_.-]+)|\[([0-9a-f:.]+)\])(?::([0-9]{1,5}))?")
_NAMED_KEY = re.compile(r"([A-Za-z0-9_.-]{1,64}) *= *([0-9A-Fa-f]{64})")

# Each a host and a port; None is any port.
AllowedHosts: TypeAlias = frozenset[tuple[str, int | None]]
Seconds = Annotated[float, Meta(ge=0.01, le=30 * DAY // SECOND)]


class AccountSettings(Struct, forbid_unknown_fields=True, frozen=True):
    """A table under [merchants.NAME.accounts] in payonce.toml."""

    named_provider: Literal["sandbox", "stripe", "adyen", "paypal"] | None = msgspec.field(
        default=None, name="provider"
    )
    provider_timeout: Annotated[float, Meta(ge=0.01, le=120)] | None = None
    action_timeout: Seconds = 3600
    webhook_secret: str = ""
    adyen_api_key: str = ""
    adyen_merchant_account: str = ""
    adyen_api_base: str = adyen_account.DEFAULT_BASE
    adyen_client_key: str = ""
    adyen_webhook_login: str = ""
    adyen_report_key: str = ""
    stripe_api_key: str = ""
    stripe_publishable_key: str = ""
    stripe_api_base: str = stripe_account.DEFAULT_BASE
    stripe_send_details: Literal["on", "off"] = "off"
    shared_account: Literal["on", "off"] = "off"
    paypal_client_id: str = ""
    paypal_client_secret: str = ""
    paypal_webhook_id: str = ""
    paypal_api_base: str = paypal_account.DEFAULT_BASE

    def __post_init__(self) -> None:
        self._check_adyen()
        self._check_stripe()
        self._check_paypal()
        if self.provider not in ("sandbox", "paypal") and not self.webhook_secrets:
            cause = f"{self.provider} needs the signing secret of its webhook endpoint"
            raise ValueError(f"{cause} - at `$.webhook_secret`")

    def _check_adyen(self) -> None:
        if self.adyen_api_key or self.adyen_merchant_account:
            self._require_named_provider("Adyen")
        if self.provider != "adyen":
            return
        self._check("adyen_api_key", adyen_account.check_api_key)
        self._check("adyen_merchant_account", adyen_account.check_merchant_account)
        self._check("adyen_api_base", adyen_account.check_base)
        is_live = self.mode is Mode.LIVE
        self._check("adyen_client_key", partial(adyen_account.check_client_key, is_live=is_live))
        if self.adyen_report_key:
            self._check("adyen_report_key", adyen_account.check_api_key)
        self._check("adyen_webhook_login", adyen_account.check_webhook_login)
        self._check("webhook_secret", lambda text: adyen_account.check_hmac_keys(_items(text)))

    def _check_stripe(self) -> None:
        if self.stripe_api_key or self.stripe_api_base != stripe_account.DEFAULT_BASE:
            self._require_named_provider("Stripe")
        if self.provider == "stripe":
            self._check("stripe_api_key", stripe_account.is_live_key)
            self._check("stripe_api_base", stripe_account.check_base)
            is_live = self.mode is Mode.LIVE
            checking = partial(stripe_account.check_publishable_key, is_live=is_live)
            self._check("stripe_publishable_key", checking)

    def _check_paypal(self) -> None:
        if self.provider == "paypal":
            self._check("paypal_client_id", paypal_account.check_credential)
            self._check("paypal_client_secret", paypal_account.check_credential)
            self._check("paypal_webhook_id", paypal_account.check_webhook_id)
            self._check("paypal_api_base", paypal_account.check_base)
        elif self.paypal_client_id or self.paypal_client_secret:
            self._require_named_provider("PayPal")

    def _require_named_provider(self, title: str) -> None:
        if self.named_provider is None:
            raise ValueError(
                f"{title}'s settings are given, and no provider is. Set it to {title.lower()}, or "
                f"to sandbox if no payment is meant to reach {title} - at `$.provider`"
            )

    def _check(self, name: str, check: Callable[[str], object]) -> None:
        try:
            check(getattr(self, name))
        except ValueError as error:
            raise ValueError(f"{error} - at `$.{name}`") from None

    def __repr__(self) -> str:
        # Struct's own would put the secrets in any log or traceback that shows the settings.
        return f"{type(self).__name__}(provider={self.provider!r}, …)"

    @property
    def provider(self) -> str:
        return self.named_provider or "sandbox"

    @property
    def credentials_digest(self) -> str:
        """It changes when the settings may have come to mean another account at the provider."""
        if self.provider == "adyen":
            # Any of a company's keys may reach one merchant account.
            return sha256(f"{self.mode} {self.adyen_merchant_account}".encode()).hexdigest()
        if self.provider == "paypal":
            return sha256(f"{self.paypal_api_base} {self.paypal_client_id}".encode()).hexdigest()
        return sha256(f"{self.stripe_api_base} {self.stripe_api_key}".encode()).hexdigest()

    @property
    def mode(self) -> Mode:
        if self.provider == "adyen":
            return Mode.LIVE if adyen_account.is_live_base(self.adyen_api_base) else Mode.TEST
        if self.provider == "paypal":
            return Mode.LIVE if paypal_account.is_live(self.paypal_api_base) else Mode.TEST
        is_live = self.provider == "stripe" and stripe_account.is_live_key(self.stripe_api_key)
        return Mode.LIVE if is_live else Mode.TEST

    @property
    def call_timeout(self) -> Duration:
        return round((self.provider_timeout or (2 if self.provider == "sandbox" else 30)) * SECOND)

    @property
    def webhook_secrets(self) -> list[str]:
        return _items(self.webhook_secret)


class MerchantSettings(AccountSettings, forbid_unknown_fields=True, frozen=True):
    """A table under [merchants] in payonce.toml; for `default`, PAYONCE_ and the name.

    It is also the settings of the merchant's account `default`.
    """

    preferred_account: str = DEFAULT_ACCOUNT
    risk_amount_limits: str = ""
    risk_max_attempts: Annotated[int, Meta(ge=0)] = 5
    risk_window: Seconds = 600
    display_name: Annotated[str, Meta(max_length=100)] = ""
    rate_limit: Annotated[int, Meta(ge=0, le=10**6)] = 0
    catalog_keys: str = ""
    time_zone: str = "UTC"
    daily_pull: Literal["on", "off"] | None = None
    account_names: str = ""

    def __post_init__(self) -> None:
        self.risk_rules()
        self._check("catalog_keys", _names_by_key)
        self._check("time_zone", _zone_named)
        self._check("account_names", account_names)
        super().__post_init__()

    @property
    def catalog_key_names(self) -> dict[str, str]:
        return _names_by_key(self.catalog_keys)

    def risk_rules(self) -> RiskRules:
        try:
            given = _amount_limits(self.risk_amount_limits)
        except ValueError as error:
            example = "write it as USD=2500.00,JPY=300000,EUR=off"
            raise ValueError(f"{error}; {example} - at `$.risk_amount_limits`") from None
        merged = {**DEFAULT_AMOUNT_LIMITS, **given}
        limits = {currency: limit for currency, limit in merged.items() if limit is not None}
        return RiskRules(limits, self.risk_max_attempts or None, round(self.risk_window * SECOND))


class _Deployment(Struct):
    database_url: str = DEFAULT_URL
    config: str | None = None
    sandbox_url: Annotated[str, Meta(pattern=r"^https?://\S+$")] | None = None
    public_url: Annotated[str, Meta(pattern=r"^https?://[^\s/?#@]+(/[\w./~-]*)?\Z")] | None = None
    sandbox_webhooks: Literal["on", "off"] = "on"
    endpoint_allowed_hosts: str = ""
    proxy_url: Annotated[str, Meta(pattern=r"^https?://[^\s/?#]+/?\Z")] | None = None


class _File(Struct, forbid_unknown_fields=True):
    merchants: dict[str, dict[str, Any]] = {}


@dataclass(frozen=True, slots=True)
class Settings:
    database_url: URL
    sandbox_url: str | None
    sandbox_webhooks: bool
    merchants: Mapping[str, MerchantSettings]
    endpoint_allowed_hosts: AllowedHosts
    public_url: str | None
    # It may hold a password.
    proxy_url: str | None = field(repr=False)
    # By merchant and name: all but each merchant's `default`.
    further_accounts: Mapping[str, Mapping[str, AccountSettings]] = field(default_factory=dict)

    def accounts(self, merchant_id: str) -> dict[str, AccountSettings]:
        further = self.further_accounts.get(merchant_id, {})
        return {DEFAULT_ACCOUNT: self.merchant(merchant_id), **further}

    def as_only_account(self, merchant_id: str, account: str) -> "Settings":
        """As if the merchant had that account as its `default`, and no other."""
        fields = msgspec.structs.asdict(self.accounts(merchant_id)[account])
        fields["preferred_account"] = DEFAULT_ACCOUNT
        alone = msgspec.structs.replace(self.merchant(merchant_id), **fields)
        return replace(self, merchants={**self.merchants, merchant_id: alone}, further_accounts={})

    @property
    def providers(self) -> set[str]:
        return {each.provider for name in self.merchants for each in self.accounts(name).values()}

    def pulls_daily(self, merchant_id: str) -> bool:
        """PAYONCE_DAILY_PULL holds for every merchant that does not say otherwise."""
        own, general = (self.merchant(each).daily_pull for each in (merchant_id, DEFAULT_MERCHANT))
        return (own or general) != "off"

    def merchant(self, merchant_id: str) -> MerchantSettings:
        """One that is not configured is a test merchant with a sandbox of its own."""
        return self.merchants.get(merchant_id) or MerchantSettings()

    def shares_account(self, merchant_id: str, account: str = DEFAULT_ACCOUNT) -> bool:
        own = self.accounts(merchant_id).get(account)
        return own is not None and own.shared_account == "on"

    def time_zone_of(self, merchant_id: str) -> ZoneInfo:
        merchant = self.merchants.get(merchant_id)
        return ZoneInfo(merchant.time_zone if merchant else "UTC")


def load_settings(environ: Mapping[str, str]) -> Settings:
    _refuse_misspellings(environ)
    deployment = _from_environment(environ, _Deployment)
    merchants = {DEFAULT_MERCHANT: _from_environment(environ, MerchantSettings)}
    path = Path(deployment.config or "payonce.toml")
    further: dict[str, dict[str, AccountSettings]] = {}
    for merchant_id, table in _tables_in(path) if deployment.config or path.exists() else ():
        place = f"{path}, [merchants.{merchant_id}"
        further[merchant_id] = _accounts(table.pop("accounts", {}), f"{place}.accounts")
        if merchant_id != DEFAULT_MERCHANT:
            merchants[merchant_id] = _converted(table, MerchantSettings, place)
        elif table or not further[merchant_id]:
            raise CannotRun(
                f"{path}: the merchant `default` is set by PAYONCE_ variables, not here. Only its "
                "further accounts are."
            )
    for merchant_id, merchant in merchants.items():
        _check_together(merchant_id, merchant, further.get(merchant_id, {}))
    return Settings(
        parse_url(deployment.database_url),
        deployment.sandbox_url,
        deployment.sandbox_webhooks == "on",
        merchants,
        frozenset(map(_host_and_port, _items(deployment.endpoint_allowed_hosts))),
        deployment.public_url,
        deployment.proxy_url,
        further,
    )


def how_to_name_provider(merchant_id: str) -> str:
    if merchant_id == DEFAULT_MERCHANT:
        return "set PAYONCE_PROVIDER"
    return f"set `provider` under [merchants.{merchant_id}] in payonce.toml"


def check_merchant_id(merchant_id: str) -> str:
    if not MERCHANT_ID.fullmatch(merchant_id):
        rule = "up to 64 letters, digits, hyphens and underscores"
        raise CannotRun(f"{merchant_id!r} cannot name a merchant: use {rule}.")
    return merchant_id


def _refuse_misspellings(environ: Mapping[str, str]) -> None:
    """Only near misses, since a platform may set PAYONCE_PORT and the like for its own ends."""
    known = [name.upper() for kind in (_Deployment, MerchantSettings) for name in _names(kind)]
    for variable in environ:
        name = variable.removeprefix("PAYONCE_")
        if name != variable and name not in known and not name.startswith("TEST_"):
            for meant in get_close_matches(name, known, n=1, cutoff=0.85):
                raise CannotRun(f"{variable} is not a setting. Did you mean PAYONCE_{meant}?")


def _names(kind: type[Struct]) -> list[str]:
    return [setting.encode_name for setting in msgspec.structs.fields(kind)]


def _from_environment(environ: Mapping[str, str], kind: type[S]) -> S:
    values = {name: environ.get(f"PAYONCE_{name.upper()}") for name in _names(kind)}
    try:
        return msgspec.convert({k: v for k, v in values.items() if v}, kind, strict=False)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$.")
        raise CannotRun(f"PAYONCE_{place.rstrip('`').upper()}: {cause}") from None


def _tables_in(path: Path) -> list[tuple[str, dict[str, Any]]]:
    try:
        tables = msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), _File).merchants
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise CannotRun(f"{path}: {error}") from None
    return [(check_merchant_id(merchant_id), table) for merchant_id, table in tables.items()]


def _converted(table: object, kind: type[T], place: str) -> T:
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        raise CannotRun(f"{place}]: {error}") from None


def _accounts(tables: object, place: str) -> dict[str, AccountSettings]:
    accounts = {}
    for name, table in _converted(tables, dict[str, dict[str, Any]], place).items():
        if name == DEFAULT_ACCOUNT:
            raise CannotRun(f"{place}]: the account `default` has the merchant's own settings.")
        if not ACCOUNT_NAME.fullmatch(name):
            rule = "up to 32 letters, digits, hyphens and underscores"
            raise CannotRun(f"{place}]: {name!r} cannot name an account: use {rule}.")
        accounts[name] = _converted(table, AccountSettings, f"{place}.{name}")
        if accounts[name].named_provider is None:
            raise CannotRun(f"{place}.{name}]: name its `provider`.")
    return accounts


def _check_together(
    merchant_id: str, merchant: MerchantSettings, further: Mapping[str, AccountSettings]
) -> None:
    accounts = {DEFAULT_ACCOUNT: merchant, **further}
    if merchant.preferred_account not in accounts:
        raise CannotRun(
            f"The merchant {merchant_id} prefers the account {merchant.preferred_account!r}, and "
            f"has only {', '.join(accounts)}."
        )
    names: dict[str, str] = {}
    for name, account in accounts.items():
        # Or a real customer's payment could fail over to a test account, and seem to be paid.
        if account.mode is not merchant.mode:
            raise CannotRun(
                f"The merchant {merchant_id} is in {merchant.mode} mode, and its account {name} "
                f"is in {account.mode} mode. Give that account to another merchant."
            )
        twin = names.setdefault(f"{account.provider} {account.credentials_digest}", name)
        if twin != name and account.provider != "sandbox":
            raise CannotRun(
                f"The accounts {twin} and {name} of the merchant {merchant_id} have the same "
                "credentials, so each would take the other's charges for strays."
            )


def _host_and_port(item: str) -> tuple[str, int | None]:
    match = _HOST_AND_PORT.fullmatch(item.lower())
    if match is None or not 0 < int(match[3] or 1) < 65536:
        example = "write it as shop.internal,localhost:8000,[::1]:8000"
        raise CannotRun(f"PAYONCE_ENDPOINT_ALLOWED_HOSTS: {item!r} is not a host; {example}")
    return match[1] or match[2], int(match[3]) if match[3] else None


def _amount_limits(text: str) -> dict[str, int | None]:
    limits: dict[str, int | None] = {}
    for item in _items(text):
        currency, _, amount = (part.strip() for part in item.partition("="))
        limit = Money.from_major("0" if amount == "off" else amount, currency)
        if limit.amount < 0:
            raise ValueError(f"the limit for {limit.currency} is negative")
        if limit.currency in limits:
            raise ValueError(f"{limit.currency} is given twice")
        limits[limit.currency] = None if amount == "off" else limit.amount
    return limits


def _names_by_key(text: str) -> dict[str, str]:
    names = {}
    for number, item in enumerate(_items(text), 1):
        if (match := _NAMED_KEY.fullmatch(item)) is None:
            # Not quoted, since it may be a private key.
            raise ValueError(f"item {number} is not NAME=KEY, with a public key of 64 hex digits")
        names[match[2].lower()] = match[1]
    return names


def _zone_named(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone; write it as Europe/Berlin") from None


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]
