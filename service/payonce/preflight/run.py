from dataclasses import dataclass

from payonce.clock import Clock
from payonce.identifiers import random_ids
from payonce.preflight.journey import Journey
from payonce.preflight.stock import check_stock
from payonce.providers.port import Check, Inspectable, Provider, Result
from payonce.settings import Settings


@dataclass(frozen=True, slots=True)
class Preflight:
    merchant_id: str
    provider: str
    mode: str
    checks: list[Check]
    ok: bool


async def check_provider(
    settings: Settings, merchant_id: str, provider: Provider, clock: Clock, *, journey: bool
) -> list[Check]:
    if not isinstance(provider, Inspectable):
        return [Check("inspect", Result.UNSUPPORTED, "the adapter offers nothing to inspect")]
    checks = await provider.inspect()
    if not journey:
        return checks
    # The provider may be in live mode whatever the key says.
    if any(check.name in ("credentials", "mode") and not passed(check) for check in checks):
        reason = "not run, since the credentials and the mode must pass first"
        return [*checks, Check("journey", Result.UNSUPPORTED, reason)]
    timeout = settings.merchant(merchant_id).call_timeout
    checks += await Journey(provider, provider, timeout, random_ids(clock), clock()).run()
    if not any(check.name == "charge" and passed(check) for check in checks):
        reason = "not run, since the charge did not succeed"
        return [*checks, Check("stock", Result.UNSUPPORTED, reason)]
    method = provider.test_payment_method
    return [*checks, await check_stock(settings, merchant_id, provider, method, clock)]


def passed(check: Check) -> bool:
    return check.result is Result.PASSED
