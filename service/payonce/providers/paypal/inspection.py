"""What `payonce provider check` asks of PayPal. All of it only reads."""

from collections.abc import Awaitable
from fnmatch import fnmatchcase

from msgspec import Struct

from payonce.providers.paypal import observations, settlement, webhooks
from payonce.providers.paypal.account import is_live
from payonce.providers.paypal.classification import describe
from payonce.providers.paypal.objects import DisputePage, EventPage
from payonce.providers.paypal.transport import DISPUTES, EVENTS, Transport, path_of
from payonce.providers.port import Check, Result

# PayPal's documentation does not list all the others, so an account may not offer them.
NEEDED_EVENTS = (
    webhooks.APPROVED,
    "PAYMENT.AUTHORIZATION.CREATED",
    "PAYMENT.CAPTURE.COMPLETED",
    observations.REFUNDED,
    observations.REVERSED,
    *webhooks.OF_DISPUTES,
)


class _EventType(Struct):
    name: str


class _Webhook(Struct):
    url: str
    event_types: list[_EventType]


async def inspect(transport: Transport) -> list[Check]:
    credentials = await _checked("credentials", _credentials(transport))
    if credentials.result is not Result.PASSED:
        return [credentials]
    mode = "live" if is_live(transport.account.api_base) else "test"
    return [
        credentials,
        # Credentials work at only one of PayPal's hosts.
        Check("mode", Result.PASSED, f"the host that accepts them is in {mode} mode"),
        await _checked("webhook", _webhook(transport)),
        await _checked("read_disputes", _disputes(transport)),
        await _checked("read_transactions", _transactions(transport)),
        await _checked("catch_up", _events(transport)),
    ]


async def _checked(name: str, finding: Awaitable[tuple[bool, str]]) -> Check:
    try:
        holds, detail = await finding
    except Exception as error:
        return Check(name, Result.ERROR, describe(error) + _ADVICE.get(name, ""))
    return Check(name, Result.PASSED if holds else Result.ERROR, detail)


_ADVICE = {
    "credentials": "; live credentials need `paypal_api_base` to be https://api-m.paypal.com",
    "read_disputes": "; turn on Customer disputes for the app, or no payment can be looked up",
    "read_transactions": "; turn on Transaction search for the app",
}


async def _credentials(transport: Transport) -> tuple[bool, str]:
    await transport.sign_in()
    return True, "PayPal accepts the client id and secret"


async def _webhook(transport: Transport) -> tuple[bool, str]:
    path = path_of("v1/notifications/webhooks", transport.account.webhook_id)
    if (webhook := await transport.find(path, _Webhook)) is None:
        return False, "the app has no webhook with this `paypal_webhook_id`"
    chosen = [each.name for each in webhook.event_types]
    lacking = [name for name in NEEDED_EVENTS if not any(fnmatchcase(name, c) for c in chosen)]
    if lacking:
        return False, f"the webhook is not sent {', '.join(lacking)}"
    return True, f"the webhook goes to {webhook.url.partition('?')[0].rpartition('@')[2]}"


async def _disputes(transport: Transport) -> tuple[bool, str]:
    await transport.get(DISPUTES, DisputePage, {"page_size": 1})
    return True, "the app can list disputes"


async def _transactions(transport: Transport) -> tuple[bool, str]:
    await transport.get(settlement.BALANCES, settlement.Balances)
    return True, "the app can search transactions"


async def _events(transport: Transport) -> tuple[bool, str]:
    await transport.get(EVENTS, EventPage, {"page_size": 1})
    return True, "the app can list its webhook's events"
