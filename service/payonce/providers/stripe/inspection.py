"""What `payonce provider check` asks of Stripe. All of it only reads."""

from collections.abc import Awaitable

import stripe
from msgspec import Struct

from payonce.providers.port import (
    Check,
    IncompleteListing,
    Listing,
    ListingForbidden,
    ListQuery,
    Result,
)
from payonce.providers.stripe import listings
from payonce.providers.stripe.account import Account
from payonce.providers.stripe.classification import describe, is_missing
from payonce.providers.stripe.objects import PAYMENT_ID, Charge, ListPage, Object
from payonce.providers.stripe.transport import API_VERSION, Transport
from payonce_model.core.time import MINUTE, SECOND, Instant

COLLECTIONS = ("refunds", "disputes", "payouts", "balance_transactions")
CLOCK_ALLOWANCE = 10 * MINUTE


class _Balance(Struct):
    livemode: bool


class _Profile(Object):
    charges_enabled: bool


async def inspect(account: Account, transport: Transport) -> list[Check]:
    credentials = await _checked("credentials", _credentials(transport))
    if credentials.result is not Result.PASSED:
        return [credentials]
    return [
        credentials,
        await _checked("mode", _mode(account, transport)),
        await _checked("charges_enabled", _charges_enabled(transport)),
        *[await _checked(f"read_{name}", _can_list(transport, name)) for name in COLLECTIONS],
        await _catching_up(account, transport),
    ]


async def count_charges(transport: Transport, payment_id: str, since: Instant) -> int:
    """From lists, which are current, and not from search, which trails by up to an hour."""
    created = {"gte": (since - CLOCK_ALLOWANCE) // SECOND}
    count = 0
    try:
        async for intent in transport.each("payment_intents", Object, created=created):
            if intent.tag(PAYMENT_ID) == payment_id:
                charges = transport.each("charges", Charge, payment_intent=intent.id)
                count += sum([charge.status == "succeeded" async for charge in charges])
    except Exception as error:
        raise IncompleteListing(
            f"Stripe's charges could not be listed: {describe(error)}"
        ) from None
    return count


async def _checked(name: str, finding: Awaitable[tuple[bool, str]]) -> Check:
    try:
        holds, detail = await finding
    except Exception as error:
        is_hidden = isinstance(error, stripe.PermissionError) or is_missing(error)
        return Check(name, Result.UNSUPPORTED if is_hidden else Result.ERROR, describe(error))
    return Check(name, Result.PASSED if holds else Result.ERROR, detail)


async def _catching_up(account: Account, transport: Transport) -> Check:
    nothing_yet = ListQuery(transport.stripe_time or 0, with_fees=True)
    try:
        for listing in Listing:
            await listings.list_page(account, transport, listing, nothing_yet)
    except (ListingForbidden, IncompleteListing) as error:
        detail = f"{error}, so payonce cannot notice a restore or make up for a lost webhook"
        return Check("catch_up", Result.ERROR, detail)
    return Check("catch_up", Result.PASSED, "the key can list what a restore would need")


async def _credentials(transport: Transport) -> tuple[bool, str]:
    await transport.get("payment_intents", ListPage[Object], limit=1)
    return True, f"Stripe accepts the key, at API version {API_VERSION}"


async def _mode(account: Account, transport: Transport) -> tuple[bool, str]:
    is_live = (await transport.get("balance", _Balance)).livemode
    ours, theirs = ("live" if live else "test" for live in (account.is_live, is_live))
    return ours == theirs, f"it is a {ours} key, and Stripe answers in {theirs} mode"


async def _charges_enabled(transport: Transport) -> tuple[bool, str]:
    profile = await transport.get("account", _Profile)
    can = "can" if profile.charges_enabled else "cannot"
    return profile.charges_enabled, f"{profile.id} {can} take charges"


async def _can_list(transport: Transport, collection: str) -> tuple[bool, str]:
    # Reconciliation expands each source, which takes a permission of its own.
    expand = ["data.source"] if collection == "balance_transactions" else None
    await transport.get(collection, ListPage[Object], limit=1, expand=expand)
    return True, f"the key can list {collection.replace('_', ' ')}"
