"""Each of a merchant's accounts stays with the provider, mode and account that hold its money.

Settings can change between two starts. With another account's key every refund would fail and
every cancel hang, and with no provider named the sandbox would answer for real customers.
"""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from sqlalchemy import ColumnElement, bindparam, delete, exists, false, or_, select, update

from payonce.db.port import Conflict, Database, Statement, inserting
from payonce.db.schema import merchants, payments, provider_accounts, records
from payonce.errors import CannotRun
from payonce.providers.port import Identified, Provider
from payonce.settings import AccountSettings, MerchantSettings, how_to_name_provider
from payonce_model.core.policy import DEFAULT_ACCOUNT
from payonce_model.core.time import SECOND, Instant

_FIND_MERCHANT = Statement(select(merchants).where(merchants.c.merchant_id == bindparam("id")))
_CHANGE_NOTHING = Statement(update(merchants).where(false()).values(mode=merchants.c.mode))


async def probe_for_writing(database: Database) -> None:
    await database.write([(_CHANGE_NOTHING, {})])


async def merchant_exists(database: Database, merchant_id: str) -> bool:
    return await database.get(_FIND_MERCHANT, {"id": merchant_id}) is not None


async def list_merchants(database: Database) -> list[str]:
    query = select(merchants.c.merchant_id).order_by(merchants.c.merchant_id)
    return [row[0] for row in await database.query(query)]


async def providers_in_use(database: Database) -> set[str]:
    named = select(merchants.c.provider).union(select(provider_accounts.c.provider))
    return {row[0] for row in await database.query(named) if row[0]}


# While the provider does not say whose the credentials are, it is asked again this often.
RECHECK_SECONDS = 30
_INSERT_MERCHANT = Statement(inserting(merchants))
_FIND_ACCOUNT = Statement(
    select(provider_accounts).where(
        provider_accounts.c.merchant_id == bindparam("id"),
        provider_accounts.c.name == bindparam("name"),
    )
)
_ADD_ACCOUNT = Statement(
    inserting(
        provider_accounts, "provider_account_id", "credentials_digest"
    ).on_conflict_do_nothing()
)
_NEW_ACCOUNT = inserting(provider_accounts, "provider")
_PUT_ACCOUNT = Statement(
    _NEW_ACCOUNT.on_conflict_do_update(
        index_elements=provider_accounts.primary_key,
        set_={n: _NEW_ACCOUNT.excluded[n] for n in ("provider_account_id", "credentials_digest")},
    )
)


def _has_business(merchant_id: str, account: str | None = None) -> ColumnElement[bool]:
    """A subscription counts before its first charge, since its saved method is the account's."""
    paid = [payments.c.merchant_id == merchant_id]
    kinds = ["subscription", *(() if account in (None, DEFAULT_ACCOUNT) else ["payment_method"])]
    billed = [records.c.merchant_id == merchant_id, records.c.kind.in_(kinds)]
    if account is None:
        return exists().where(*paid) | exists().where(*billed)
    # A fallback or an earlier attempt is named only inside its payment's record.
    naming = (f'"provider_account":"{account}"', f'"name":"{account}"')
    is_named = or_(*(payments.c.record.contains(each, autoescape=True) for each in naming))
    if account != DEFAULT_ACCOUNT:
        billed.append(records.c.record.contains(naming[0], autoescape=True))
    paid.append((payments.c.provider_account == account) | is_named)
    return exists().where(*paid) | exists().where(*billed)


async def bind_merchant(
    database: Database, merchant_id: str, settings: MerchantSettings, now: Instant
) -> None:
    """Create the merchant, or check that its settings still name the same provider and mode."""
    wanted = {"provider": settings.provider, "mode": settings.mode}
    while (row := await database.get(_FIND_MERCHANT, {"id": merchant_id})) is None:
        with suppress(Conflict):
            values = {"merchant_id": merchant_id, "created_at": now, **wanted}
            await database.write([(_INSERT_MERCHANT, values)])
    if (row["provider"], row["mode"]) == (settings.provider, settings.mode):
        return
    if settings.named_provider is None:
        raise CannotRun(
            f"The merchant {merchant_id} uses {row['provider']}, and these settings name no "
            f"provider for it. Give this command the service's settings, or "
            f"{how_to_name_provider(merchant_id)}."
        )
    is_unused = merchants.c.merchant_id == merchant_id, ~_has_business(merchant_id)
    rebinding = update(merchants).where(*is_unused).values(wanted)
    if not await database.change(rebinding.returning(merchants.c.merchant_id)):
        raise CannotRun(
            f"The merchant {merchant_id} has {row['mode']} payments at {row['provider']}, but is "
            f"now configured for {settings.provider} in {settings.mode} mode. Restore its "
            "settings, or use another merchant or another database for the new provider."
        )
    await _forget(database, merchant_id, DEFAULT_ACCOUNT)


async def bind_accounts(
    database: Database, merchant_id: str, accounts: Mapping[str, AccountSettings]
) -> None:
    """The same, for its further accounts. One that has been used must stay, for its refunds."""
    is_further = provider_accounts.c.name != DEFAULT_ACCOUNT
    query = select(provider_accounts.c.name, provider_accounts.c.provider).where(
        provider_accounts.c.merchant_id == merchant_id, is_further
    )
    bound = {row[0]: row[1] for row in await database.query(query)}
    for name, provider in bound.items():
        if name in accounts and accounts[name].provider == provider:
            continue
        if (await database.query(select(_has_business(merchant_id, name))))[0][0]:
            raise CannotRun(
                f"The merchant {merchant_id} has payments at its {provider} account {name}, and "
                f"these settings lack it. Keep [merchants.{merchant_id}.accounts.{name}] in "
                "payonce.toml, and give this command the service's settings."
            )
        # One that is only missing is kept: a service with other settings may be using it.
        if name in accounts:
            await _forget(database, merchant_id, name)
    for name, account in accounts.items():
        if name != DEFAULT_ACCOUNT and bound.get(name) != account.provider:
            row = {"merchant_id": merchant_id, "name": name, "provider": account.provider}
            await database.write([(_ADD_ACCOUNT, row)])


async def _forget(database: Database, merchant_id: str, account: str) -> None:
    is_this = provider_accounts.c.merchant_id == merchant_id, provider_accounts.c.name == account
    await database.change(delete(provider_accounts).where(*is_this))


class AccountCheck:
    """Asks the provider only about credentials that have not been checked before."""

    def __init__(
        self,
        database: Database,
        merchant_id: str,
        settings: AccountSettings,
        provider: Provider,
        name: str = DEFAULT_ACCOUNT,
    ) -> None:
        self._database = database
        self._merchant_id, self._name = merchant_id, name
        self._settings = settings
        self._provider = provider if isinstance(provider, Identified) else None
        self._mismatch: str | None = None
        self._ask_at = float("-inf")
        self._lock = asyncio.Lock()

    async def mismatch(self) -> str | None:
        """Why the credentials must not be used. A provider that does not say stops nothing."""
        if self._provider:
            async with self._lock:
                await self._check_if_due(self._provider)
        return self._mismatch

    async def _check_if_due(self, provider: Identified) -> None:
        clock = asyncio.get_running_loop().time
        if clock() < self._ask_at:
            return
        is_known = False
        with suppress(TimeoutError):
            # A call may be waiting for this, and needs most of its time for itself.
            async with asyncio.timeout(self._settings.call_timeout / SECOND / 4):
                is_known = await self._check(provider)
        self._ask_at = float("inf") if is_known else clock() + RECHECK_SECONDS

    async def _check(self, provider: Identified) -> bool:
        """Returns whether the matter is settled."""
        row = await self._database.get(_FIND_ACCOUNT, {"id": self._merchant_id, "name": self._name})
        digest = self._settings.credentials_digest
        if row and row["credentials_digest"] == digest:
            return True
        ours, theirs = row["provider_account_id"] if row else None, await provider.account_id()
        if ours and theirs:
            in_use = select(_has_business(self._merchant_id, self._name))
            is_ours = ours == theirs or not (await self._database.query(in_use))[0][0]
            # The key may have been changed while unused, at a time when the provider did not say.
            if not is_ours and (charge_id := await self._first_charge_id()):
                is_ours = bool(await provider.has_charge(charge_id))
        elif charge_id := await self._first_charge_id():
            # The account was never named, or this key may not ask. Its charges identify it too.
            if (has_charge := await provider.has_charge(charge_id)) is None:
                return False
            is_ours = has_charge
        elif theirs is None:
            return False
        else:
            is_ours = True
        if is_ours:
            key = {"merchant_id": self._merchant_id, "name": self._name}
            account = {"provider_account_id": theirs or ours, "credentials_digest": digest}
            await self._database.write([(_PUT_ACCOUNT, key | account)])
        else:
            whose = "" if self._name == DEFAULT_ACCOUNT else f"the account {self._name} of "
            self._mismatch = (
                f"the {self._settings.provider} key of {whose}the merchant {self._merchant_id} "
                "belongs to "
                f"{theirs or 'another account'}, and its payments are in {ours or 'another'}. "
                "Restore its key, or add that account under a name of its own"
            )
        return True

    async def _first_charge_id(self) -> str | None:
        charge_id = payments.c.provider_charge_id
        query = select(charge_id).where(
            payments.c.merchant_id == self._merchant_id,
            payments.c.provider_account == self._name,
            charge_id.is_not(None),
        )
        rows = await self._database.query(query.order_by(payments.c.position).limit(1))
        return rows[0][0] if rows else None
